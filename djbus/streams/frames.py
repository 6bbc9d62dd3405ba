"""The format of server-sent events."""

OURS = "djbus-"
# Browsers wait this long before they reconnect.
OPENING = b"retry: 1000\n\n"
HURRIED_OPENING = b"retry: 10\n\n"


def _event(name: str, data: str) -> str:
    """Each of the format's three line breaks starts a new line of data, and so nothing else."""
    lines = data.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\ndata: ")
    return f"event: {name}\ndata: {lines}\n\n"


def message(position: int, event: str, data: str) -> bytes:
    return f"id: {position}\n{_event(event, data)}".encode()


def reload(position: int) -> bytes:
    return message(position, f"{OURS}reload", "Messages were missed.")


def state(text: str) -> bytes:
    return _event(f"{OURS}state", text).encode()


def mark(position: int | str) -> bytes:
    """No event, but the browser goes on from here when it reconnects."""
    return f": keep-alive\nid: {position}\n\n".encode()
