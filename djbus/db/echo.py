"""Whether notifications arrive, shown by sending one."""

import secrets
from contextlib import closing

from djbus.db.session import Session

PATIENCE = 2.0


def arrives(listener: Session) -> bool:
    """On a channel of its own, since a pooler would leave a stranger listening to djbus's."""
    channel = f"djbus_{secrets.token_hex(6)}"
    listener.execute(f"LISTEN {channel}")
    with closing(Session("listener", "")) as sender:
        sender.execute(f"NOTIFY {channel}")
    has_arrived = bool(listener.notifications(PATIENCE))
    listener.execute(f"UNLISTEN {channel}")
    return has_arrived
