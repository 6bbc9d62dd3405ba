"""A page of a job's steps in words, the same for the dashboard, the command line and MCP."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import (
    Deadline,
    JobId,
    Moment,
    Name,
    Phrase,
    duration,
    listed,
    say,
    with_full_stop,
)
from djbus.insight.jobs import reads, steps
from djbus.insight.jobs.reads import FINISHED
from djbus.insight.jobs.reasons import step_reasons
from djbus.insight.jobs.reasons.explain import Explained
from djbus.insight.jobs.steps import Entry, StepView


class Line(NamedTuple):
    entry: Entry
    # "done", "caught", "failed", "running", "waiting" or "unfinished".
    status: str
    is_current: bool
    text: Phrase


class StepPage(NamedTuple):
    lines: Sequence[Line]
    first: int
    last: int
    # The name of a running step, which has no record until it ends.
    running: str | None


def read(
    snapshot: Snapshot, explained: Explained, chosen: int | None, *, with_payloads: bool
) -> StepPage:
    """Read the page that has the chosen step, or else the step that the job is at, or its last."""
    job, reason = explained
    at = reason.facts.get("step_number")
    running = None if at else reason.facts.get("step")
    if not job.steps:
        return StepPage([], 0, 0, running)
    around = min(chosen or at or job.steps, job.steps)
    found = steps.timeline(
        snapshot,
        job.id,
        job.scrub,
        around,
        is_chosen=bool(chosen),
        whole=with_payloads,
        scrubbers=partial(reads.scrubbers, snapshot, whole=True),
    )
    lines = []
    has_halted = job.state in (*FINISHED, "dead")
    for stored in found.entries:
        step = stored.step.halted() if has_halted else stored.step
        entry = stored._replace(step=step)
        if step.is_settled or step.state == "failed":
            status = step.state
        elif step.number != at or has_halted:
            status = "unfinished"
        else:
            status = "running" if job.state == "running" else "waiting"
        lines.append(Line(entry, status, step.number == at, _text(step, status, snapshot.now)))
    last = min(found.last, job.steps)
    return StepPage(lines, found.first, last, running if last == job.steps else None)


def _text(step: StepView, status: str, now: datetime) -> Phrase:
    took = ((step.finished_at or now) - step.started_at).total_seconds()
    pattern = {
        "done": _("Done in %(time)s."),
        "failed": _("Failed after %(time)s."),
        "caught": _("Failed after %(time)s, and the task went on."),
        "unfinished": _("It did not finish."),
    }.get(status, _("Under way for %(time)s."))
    if step.kind == "sleep" and step.finished_at and step.until and step.finished_at < step.until:
        pattern = _("Woken early, after %(time)s.")
    phrase = say(pattern, time=duration(took, exact=status in ("done", "failed", "caught")))
    if step.topics:
        if step.event:
            pattern = _("It got an event on %(topics)s.")
        elif status == "done":
            pattern = _("No event came on %(topics)s.")
        else:
            pattern = _("It wants an event on %(topics)s.")
        phrase += say(pattern, topics=step_reasons.topics_of(step))
    if step.until and status == "waiting":
        phrase += say(_("The wait ends by %(until)s."), until=Deadline(step.until, now))
    if step.children:
        jobs = [JobId(child) for child in step.first_children]
        phrase += say(_("Child jobs: %(jobs)s."), jobs=listed(jobs, more=step.children > len(jobs)))
    if backfill := step.backfill:
        phrase += with_full_stop(step_reasons.tally(backfill))
        if backfill.row and status in ("failed", "unfinished"):
            phrase += say(_("It failed at the row %(row)s."), row=Name(backfill.row))
        phrase += step_reasons.skipped([step])
    return phrase


def shape(
    snapshot: Snapshot, explained: Explained, chosen: int | None, *, with_payloads: bool
) -> Shape:
    def moment(at: datetime | None) -> Moment | None:
        return Moment(at, snapshot.now) if at else None

    def item(line: Line) -> Shape:
        step, message, result, size, has_more = line.entry
        texts = {"result": result, "result_cut": has_more, "message": message}
        return {
            "number": step.number,
            "kind": step.kind,
            "name": step.name,
            "status": line.status,
            "current": line.is_current,
            "text": line.text,
            "started_at": moment(step.started_at),
            "finished_at": moment(step.finished_at),
            "until": moment(step.until),
            "topics": step.topics,
            "children": step.children,
            "progress": step.backfill and step.backfill._asdict(),
            "error": step.error_class,
            "result_bytes": size,
            **(texts if with_payloads else {}),
        }

    page = read(snapshot, explained, chosen, with_payloads=with_payloads)
    items = [item(line) for line in page.lines]
    return {"items": items, "total": explained.job.steps, "running": page.running}
