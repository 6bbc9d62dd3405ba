"""The format of server-sent events."""

OURS = "djbus-"
# Browsers wait this long before they reconnect.
OPENING = b"retry: 1000\n\n"
HURRIED_OPENING = b"retry: 10\n\n"
_MARKUP = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


def without_markup(json: str) -> str:
    """So that JSON stays text even in a page that takes it for HTML."""
    return json.translate(_MARKUP)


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
    """The browser goes on from here. It is an event, as a script can learn an id from no other."""
    return f"id: {position}\nevent: {OURS}mark\ndata:\n\n".encode()
