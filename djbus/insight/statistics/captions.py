"""What each chart says, in a sentence."""

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.wording import Phrase, amount, duration, number, say
from djbus.insight.statistics.reads import Figures, TaskFigures, Timeline, Timings


def attempts_a_minute(figures: Figures) -> list[float]:
    ended = zip(*(figures.outcomes[name] for name in ("succeeded", "failed", "dead")), strict=True)
    return [sum(counts) * 60 / figures.window.step for counts in ended]


def throughput(figures: Figures) -> Phrase:
    total = sum(sum(figures.outcomes[name]) for name in ("succeeded", "failed", "dead"))
    if not total:
        return say(_("No attempt ended in this period."))
    pattern = ngettext(
        "%(n)s attempt ended; at the peak, %(peak)s a minute.",
        "%(n)s attempts ended; at the peak, %(peak)s a minute.",
        total,
    )
    return say(pattern, n=number(total), peak=amount(figures.peak))


def outcomes(figures: Timeline) -> Phrase:
    totals = {name: sum(counts) for name, counts in figures.outcomes.items()}
    if not any(totals.values()):
        return say(_("No job ended or failed in this period."))
    pattern = _(
        "Succeeded: %(succeeded)s. Failed and tried again: %(failed)s. Died: %(dead)s. "
        "Cancelled, discarded or expired: %(dropped)s."
    )
    return say(pattern, **{name: number(total) for name, total in totals.items()})


def run_time(figures: Figures) -> Phrase:
    pattern = _(
        "Half of the attempts ran within %(p50)s, 95%% within %(p95)s, 99%% within %(p99)s."
    )
    return _timings(figures.run, pattern)


def mean_run(task: TaskFigures) -> Phrase:
    if task.mean_run is None:
        return say(_("No attempt was timed in this period."))
    mean, longest = (duration(one, exact=True) for one in (task.mean_run, task.longest_run))
    pattern = _("An attempt ran for %(mean)s on average, and the longest for %(longest)s.")
    return say(pattern, mean=mean, longest=longest)


def wait_time(figures: Figures) -> Phrase:
    pattern = _(
        "Half of the attempts started within %(p50)s of being due, 95%% within %(p95)s, "
        "99%% within %(p99)s."
    )
    return _timings(figures.wait, pattern)


def _timings(timings: Timings, pattern: str) -> Phrase:
    if None in timings.overall.values():
        return say(_("No attempt was timed in this period."))
    shown = {f"p{rank}": duration(took or 0, exact=True) for rank, took in timings.overall.items()}
    return say(pattern, **shown)


def depth(figures: Figures) -> Phrase:
    readings = [reading for reading in figures.depth if reading is not None]
    if not readings:
        return say(_("No scheduler ran in this period, so the queues were not measured."))
    peak = max(readings)
    pattern = ngettext(
        "At most %(n)s job was ready at once.", "At most %(n)s jobs were ready at once.", peak
    )
    return say(pattern, n=number(peak))
