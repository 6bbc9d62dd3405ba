"""A press of a button has its effect once, however often its request arrives.

Every action adds its row of Activity in the transaction that does the work. The row names the
press, so a second request finds it there, and its own transaction is rolled back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.db import connections
from django.db.models.functions import Now

from djbus.db.caller import Caller

if TYPE_CHECKING:
    from djbus.models import Activity

FACT = "press"
_REMEMBERED = timedelta(days=1)
_DOUBLE_CLICK = timedelta(seconds=2)
_TAKE_TURNS = "SELECT pg_advisory_xact_lock(hashtext('djbus press'), hashtext(%s))"


class Repeated(Exception):
    """Another request of the same press has made `entry`."""

    def __init__(self, entry: "Activity") -> None:
        self.entry = entry


@dataclass
class Press:
    digest: str
    # Without a token, only time tells a repeat from a second press that is meant.
    has_token: bool
    own_rows: list[int] = field(default_factory=list)

    def refuse_a_repeat(self) -> None:
        from djbus.models import Activity

        since = Now() - (_REMEMBERED if self.has_token else _DOUBLE_CLICK)
        recent = Activity.objects.filter(at__gt=since).exclude(id__in=self.own_rows)
        first = recent.filter(facts__press=self.digest).order_by("-id").first()
        if first and (self.has_token or not recent.filter(id__gt=first.id, by=first.by).exists()):
            raise Repeated(first)


_current: ContextVar[Press | None] = ContextVar("djbus_press", default=None)


@contextmanager
def once(press: Press) -> Iterator[None]:
    """Raise `Repeated` from the block's action, in place of a second effect of the press."""
    token = _current.set(press)
    try:
        yield
    finally:
        _current.reset(token)


def refuse_early() -> None:
    """For an action whose first press would make its second look faulty, as by taking a key."""
    if press := _current.get():
        press.refuse_a_repeat()


def store(facts: dict[str, Any], **fields: object) -> "Activity":
    """Add a row of Activity, as the effect of the current press if there is one."""
    from djbus.models import Activity

    if (press := _current.get()) is None:
        return Activity.objects.create(facts=facts, **fields)
    with connections[Caller().alias].cursor() as cursor:
        cursor.execute(_TAKE_TURNS, [press.digest])
    press.refuse_a_repeat()
    entry = Activity.objects.create(facts={**facts, FACT: press.digest}, **fields)
    press.own_rows.append(entry.id)
    return entry
