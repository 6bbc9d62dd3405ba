"""The outbox of each other database: what waits there, and why."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db import Error, transaction
from django.db.models.functions import Now

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.events import outbox
from djbus.events.relay import REPORT_EVERY
from djbus.insight.base.paging import PAGE_SIZE
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count, Moment, Phrase, duration, say
from djbus.insight.processes import fleet
from djbus.models import Relay
from djbus.tasks.entries import stored_call

# An event that has waited this long is not being relayed.
STUCK_AFTER = 30.0


class Pending(NamedTuple):
    event_id: str
    topic: str
    waited: float


class OutboxView(NamedTuple):
    alias: str
    status: str
    phrase: Phrase
    # None if the outbox cannot be read.
    pending: Count | None = None
    # The first page of the pending events.
    events: Sequence[Pending] = ()
    error: str = ""

    @property
    def waited(self) -> float:
        return max((event.waited for event in self.events), default=0)


def read(snapshot: Snapshot) -> list[OutboxView]:
    return [_read(snapshot, alias) for alias in conf.current().outboxes]


def _read(snapshot: Snapshot, alias: str) -> OutboxView:
    try:
        with transaction.atomic(alias):
            if not outbox.exists(alias):
                return OutboxView(alias, "unknown", say("%(advice)s", advice=outbox.advice(alias)))
            rows: Any = outbox.rows(alias).values_list("event_id", "topic", "published_at", Now())
            events = [
                Pending(row[0], row[1], (row[3] - row[2]).total_seconds())
                for row in rows[:PAGE_SIZE]
            ]
            pending = Count.capped(outbox.rows(alias)[: CAP + 1].count())
    except Error as error:
        phrase = say(_("This process cannot read that database."))
        return OutboxView(alias, "unknown", phrase, error=stored_call.fault_of(error))
    relay = Relay.objects.filter(alias=alias).first()
    view = OutboxView(alias, "", say(""), pending, events, relay.error if relay else "")
    status, phrase = _status(snapshot, view, relay)
    return view._replace(status=status, phrase=phrase)


def _status(snapshot: Snapshot, view: OutboxView, relay: Relay | None) -> tuple[str, Phrase]:
    stopped = "stalled" if view.pending else "unserved"
    if not fleet.read(snapshot).has_scheduler:
        return stopped, say(_("No scheduler is running, so nothing is relayed. Start runbus."))
    if relay is None or snapshot.age(relay.looked_at) > 4 * REPORT_EVERY:
        return stopped, say(
            _(
                'No runbus is relaying it. Its DJBUS["OUTBOX"] may lack this alias, or its '
                "connection to that database may hang."
            )
        )
    if relay.error:
        return "failing", say(_("The relay is failing, and keeps trying. Nothing is lost."))
    if not view.pending:
        return "idle", say(_("Nothing waits. A new event is relayed within a moment."))
    if view.waited < STUCK_AFTER or (relay.moved_at and snapshot.age(relay.moved_at) < STUCK_AFTER):
        last = Moment(relay.moved_at or relay.looked_at, snapshot.now)
        return "flowing", say(_("Events are being relayed, last %(when)s."), when=last)
    pattern = _("The relay has not seen these for %(time)s. Is its alias the same database?")
    return "stalled", say(pattern, time=duration(view.waited))
