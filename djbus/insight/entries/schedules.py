"""Recurring entries: when each fires next, or why it will not, and how its runs went."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from djbus import conf
from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.reasons import OVERDUE_AFTER, Reason
from djbus.insight.base.snapshot import Snapshot, among, remembered
from djbus.insight.base.wording import Moment, Phrase, say
from djbus.insight.entries import runs, skipped
from djbus.insight.entries.runs import RunView
from djbus.insight.processes import fleet
from djbus.models import Declaration, RecurringTask, RecurringTaskRun
from djbus.recurring.entries import KIND
from djbus.recurring.schedules import Schedule
from djbus.store.arrays import texts

_NEXT_SHOWN = 3
_TOTALS = """
    SELECT count(*), count(disabled_at),
        count(*) FILTER (WHERE failures > 0 AND due_at IS NOT NULL AND is_declared),
        min(due_at) FILTER (WHERE is_declared)
    FROM (
        SELECT t.disabled_at, t.failures, t.due_at, t.digest IS NULL OR t.digest IN (
            SELECT d.digest FROM djbus_declaration d WHERE d.in_force AND d.omitted_since IS NULL
        ) AS is_declared FROM djbus_recurringtask t
    ) entries
"""
_LAST_RUNS = """
    SELECT unnest(ARRAY[
        (SELECT max(r.id) FROM djbus_recurringtaskrun r WHERE r.key = k.key),
        (SELECT max(r.id) FROM djbus_recurringtaskrun r
            WHERE r.key = k.key AND r.job_id IS NOT NULL)
    ]) FROM unnest(%(keys)s::text[]) k (key)
"""


class Totals(NamedTuple):
    entries: int
    disabled: int
    failing: int
    next_at: datetime | None


class EntryView(NamedTuple):
    key: str
    definition: Mapping[str, Any]
    in_settings: bool
    status: str
    reason: Reason
    next_ticks: list[Moment]
    last_run: RunView[RecurringTaskRun] | None
    is_disabled: bool
    error: str
    # Whether no running code declares it, so that it can be retired.
    is_omitted: bool


@remembered
def totals(snapshot: Snapshot) -> Totals:
    with snapshot.planner_free():
        return Totals(*snapshot.rows(_TOTALS)[0])


def faulty(snapshot: Snapshot) -> list[skipped.Skipped]:
    return [one for one in skipped.read(snapshot) if not one.is_deploy]


def not_yet_declared(snapshot: Snapshot) -> list[str]:
    """List the keys in this process's settings that no `runbus` has stored or found faulty."""
    own = sorted(str(key).strip() for key in conf.current().recurring_tasks)
    stored = set(RecurringTask.objects.exclude(digest=None).values_list("key", flat=True))
    seen = stored | {one.key for one in faulty(snapshot)}
    return [key for key in own if key not in seen]


def page(
    snapshot: Snapshot, search: str, key: str, number: int, size: int = PAGE_SIZE
) -> Page[EntryView]:
    chosen = RecurringTask.objects.filter(**({"key": key} if key else {"key__icontains": search}))
    found: Page[RecurringTask] = Page.cut(chosen.order_by("key"), number, size)
    omitted = Declaration.objects.filter(kind=KIND, in_force=True).exclude(omitted_since=None)
    undeclared = set(omitted.values_list("digest", flat=True))
    rows = snapshot.rows(_LAST_RUNS, {"keys": texts(entry.key for entry in found.rows)})
    last = RecurringTaskRun.objects.filter(id__in=among(run or 0 for (run,) in rows)).order_by("id")
    newest = runs.with_jobs(snapshot, list(last))
    with_job = {view.run.key: view for view in newest if view.run.job_id}
    latest = {view.run.key: view for view in newest}

    def view(entry: RecurringTask) -> EntryView:
        ticks = [Moment(tick, utc(snapshot.now)) for tick in _coming(entry, utc(snapshot.now))]
        status, reason = _status(snapshot, entry, ticks, entry.digest in undeclared)
        if status == "active" and entry.key in latest and latest[entry.key].state == "skipped":
            reason = Reason(reason.code, reason.phrase + latest[entry.key].phrase, reason.facts)
        return EntryView(
            entry.key,
            entry.definition,
            entry.digest is not None,
            status,
            reason,
            [] if status in ("disabled", "undeclared") else ticks,
            with_job.get(entry.key),
            entry.disabled_at is not None,
            entry.error,
            entry.digest in undeclared,
        )

    return found.showing([view(entry) for entry in found.rows])


def zone_of(definition: Mapping[str, Any]) -> ZoneInfo | None:
    """Return the entry's time zone, or None if this host lacks it. Schedulers may have it."""
    try:
        return ZoneInfo(definition["timezone"])
    except ZoneInfoNotFoundError:
        return None


def _coming(entry: RecurringTask, now: datetime) -> list[datetime]:
    if zone_of(entry.definition) is None:
        return [utc(entry.due_at) + entry.ahead] if entry.due_at else []
    ticks = Schedule.of(entry.definition).after(utc(entry.cursor), now + entry.ahead)
    return list(islice(ticks, _NEXT_SHOWN))


def _status(
    snapshot: Snapshot, entry: RecurringTask, ticks: list[Moment], is_undeclared: bool
) -> tuple[str, Reason]:
    now = snapshot.now
    if entry.disabled_at:
        phrase = runs.disabled(entry.disabled_by, Moment(entry.disabled_at, now))
        phrase += say(_("Nothing fires until it is enabled."))
        return "disabled", Reason("disabled", phrase, {"by": entry.disabled_by})
    if is_undeclared:
        phrase = say(_("No running code declares it, so nothing fires."))
        phrase += say(_("It is removed once its project has run for an hour without it."))
        return "undeclared", Reason("undeclared", phrase, {})
    if entry.due_at is None or not ticks:
        return "ended", Reason("ended", say(_("Its schedule has no more ticks.")), {})
    if not fleet.read(snapshot).has_scheduler:
        phrase = say(_("No scheduler is running, so nothing fires. Start runbus."))
        return "stalled", Reason("no_scheduler", phrase, {})
    if entry.failures:
        pattern = _("It could not be enqueued. Its tick stays owed; next try %(when)s.")
        phrase = say(pattern, when=Moment(entry.due_at, now))
        return "failing", Reason("enqueue_failed", phrase, {"retry_at": entry.due_at})
    if snapshot.age(entry.due_at) > OVERDUE_AFTER:
        pattern = _("It fell due %(when)s, but no scheduler that declares it has fired it.")
        return "stalled", Reason("overdue", say(pattern, when=Moment(entry.due_at, now)), {})
    phrase = say(_("Fires %(when)s."), when=ticks[0])
    return "active", Reason("scheduled", phrase, {"next_at": ticks[0].at})


run_page = partial(runs.page, RecurringTaskRun)


def trigger(run: RecurringTaskRun, now: datetime) -> Phrase:
    if run.by is not None:
        return runs.by_operator(run.by)
    return say(_("Tick due %(when)s"), when=Moment(run.tick or now, now))
