"""The JSON of the verdict, the overview's numbers, figures over time, and operators' activity."""

from djbus.insight import activity as activity_log
from djbus.insight.base.paging import Paging, counted
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment
from djbus.insight.health import cards, verdict
from djbus.insight.jobs import listing
from djbus.insight.jobs.filters import Filter
from djbus.insight.statistics import captions
from djbus.insight.statistics import reads as statistics_reads
from djbus.insight.statistics.reads import WINDOWS, TaskFigures, Timings
from djbus.models import Activity


def status(snapshot: Snapshot) -> Shape:
    """While a table is locked against reading, there are no figures."""
    health = verdict.assess(snapshot)
    counts = snapshot.unless_locked(lambda _: listing.counts(Filter()))
    return {
        "verdict": health.verdict,
        "reasons": health.reasons,
        "jobs": {state: counts[state] for state in (*listing.LIVE_TABS, "dead")} if counts else {},
        "overview": [
            {"key": card.key, "title": card.title, "shown": card.value, "text": card.meaning}
            for card in snapshot.unless_locked(cards.read) or ()
        ],
    }


def figures(snapshot: Snapshot, period: object) -> Shape:
    name = statistics_reads.period_named(period)
    found = statistics_reads.figures(snapshot, WINDOWS[name])
    said = captions.throughput, captions.outcomes, captions.run_time, captions.wait_time
    return {
        "period": name,
        "since": found.starts[0],
        "summary": list(dict.fromkeys(str(one(found)) for one in (*said, captions.depth))),
        "outcomes": {outcome: sum(counts) for outcome, counts in found.outcomes.items()},
        "run_seconds": _percentiles(found.run),
        "wait_seconds": _percentiles(found.wait),
        "slowest": [_task(one) for one in found.slowest],
        "most_failing": [_task(one) for one in found.most_failing],
        "releases": [change._asdict() for change in found.releases],
        "peak_attempts_a_minute": found.peak,
        "series": {"step_seconds": found.window.step, **found.outcomes, "ready": found.depth},
    }


def activity(snapshot: Snapshot, paging: Paging) -> Shape:
    shown = activity_log.activity(*paging)
    items = ({"at": Moment(one.at, snapshot.now), **activity_entry(one)} for one in shown.rows)
    return paging.shape(shown, items, counted(Activity.objects.all()))


def activity_entry(entry: Activity) -> Shape:
    text, facts = activity_log.describe(entry), activity_log.facts_of(entry)
    return {"by": entry.by, "action": entry.action, "text": text, "facts": facts}


def _percentiles(timings: Timings) -> Shape:
    return {f"p{rank}": seconds for rank, seconds in timings.overall.items()}


def _task(figures: TaskFigures) -> Shape:
    return {
        "task": figures.task,
        "attempts": figures.attempts,
        "failures": figures.failures,
        "mean_run_seconds": figures.mean_run,
        "longest_run_seconds": figures.longest_run,
    }
