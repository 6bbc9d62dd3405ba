"""The format of server-sent events."""

RESERVED_PREFIX = "djbus-"
MARK = f"{RESERVED_PREFIX}mark"
# Browsers wait this long before they reconnect.
OPENING = b"retry: 1000\n\n"
HURRIED_OPENING = b"retry: 10\n\n"
_MARKUP = {ord(character): f"\\u{ord(character):04x}" for character in "<>&"}


def without_markup(json: str) -> str:
    """Escape markup, so that JSON stays text even in a page that takes it for HTML."""
    return json.translate(_MARKUP)


def _event(name: str, data: str) -> str:
    """Start a new `data:` line at every kind of line break, so that data cannot forge a field."""
    lines = data.replace("\r\n", "\n").replace("\r", "\n").replace("\n", "\ndata: ")
    return f"event: {name}\ndata: {lines}\n\n"


def message(position: int, event: str, data: str) -> bytes:
    return f"id: {position}\n{_event(event, data)}".encode()


def reload(position: int) -> bytes:
    return message(position, f"{RESERVED_PREFIX}reload", "Messages were missed.")


def expired() -> bytes:
    """Ask for a reload. A page that does not listen asks again only once a minute."""
    notice = _event(f"{RESERVED_PREFIX}reload", "The address of this stream has expired.")
    return f"retry: 60000\n\n{notice}".encode()


def state(text: str) -> bytes:
    return _event(f"{RESERVED_PREFIX}state", text).encode()


def mark(position: int | str) -> bytes:
    """Tell the browser where to resume. It is an event because scripts see ids only on events."""
    return f"id: {position}\nevent: {MARK}\ndata:\n\n".encode()
