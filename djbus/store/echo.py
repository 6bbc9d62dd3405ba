"""Whether notifications arrive, shown by sending one."""

from contextlib import closing

from djbus.db.session import Session
from djbus.store.hints import CHANNEL
from djbus.store.processes import new_nonce

PATIENCE = 2.0


def is_heard(listener: Session) -> bool:
    """On a channel of its own, since a pooler would leave a stranger listening to djbus's."""
    channel = f"{CHANNEL}_{new_nonce()}"
    listener.execute(f"LISTEN {channel}")
    with closing(Session("listener", "")) as sender:
        sender.execute(f"NOTIFY {channel}")
    heard = bool(listener.notifications(PATIENCE))
    listener.execute(f"UNLISTEN {channel}")
    return heard
