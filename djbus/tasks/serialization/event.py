"""`djbus.Event`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Event:
    """What a subscriber is given. `replayed_from` is the id of the event that this one repeats."""

    id: str
    topic: str
    payload: Any
    headers: Mapping[str, Any]
    # In UTC.
    published_at: datetime
    replayed_from: str | None = None
