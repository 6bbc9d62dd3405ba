"""A job's logs. They may repeat anything that the job saw, so they count as payloads."""

import json
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.paging import Page, Paging, counted
from djbus.insight.base.shapes import Shape
from djbus.insight.base.wording import number
from djbus.models import JobLog
from djbus.tasks.logs import cleaning

# Each run may have as much as `LOGS` allows, so a page has few of them.
RUNS_A_PAGE = 10


class LogLine(NamedTuple):
    attempt: int
    at: datetime
    # A level's name, such as "INFO". A printed line has "stdout" or "stderr", and no logger.
    level: str
    logger: str
    text: str


class RunLog(NamedTuple):
    """What a job wrote from one claim to its outcome. An attempt with steps has several runs."""

    claim: int
    attempt: int
    redrives: int
    jobs: int
    # If any lines were left out, it was between these two lists.
    first: list[LogLine]
    last: list[LogLine]
    left_out: int

    @property
    def title(self) -> str:
        title = _("Attempt %(n)s") % {"n": number(self.attempt)}
        if self.jobs == 1:
            return title
        return _("%(attempt)s, in a chunk of %(n)s") % {"attempt": title, "n": number(self.jobs)}

    @property
    def gap(self) -> str:
        pattern = ngettext("%(n)s line was left out.", "%(n)s lines were left out.", self.left_out)
        return pattern % {"n": number(self.left_out)}


def page(job: int, page_number: int, size: int = RUNS_A_PAGE, output: str = "") -> Page[RunLog]:
    """A page of the job's runs that wrote anything. The first has the newest, oldest first.

    `output` is what the last run printed, if that is shown as its result and so not repeated here.
    """
    newest = JobLog.objects.filter(job_id=job).order_by("-claim")
    found: Page[JobLog] = Page.cut(newest, page_number, size)
    holders = {row.holder for row in found.rows if row.holder}
    claims = {row.holder_claim for row in found.rows if row.holder_claim}
    shared = JobLog.objects.filter(job_id__in=holders, claim__in=claims) if holders else ()
    held: dict[object, JobLog] = {(row.job_id, row.claim): row for row in shared}
    runs = [_run(row, held.get((row.holder, row.holder_claim), row)) for row in found.rows[::-1]]
    if output and runs and page_number == 1:
        rest = _without(runs.pop(), output)
        runs += [rest] if rest.first or rest.last else []
    return found.showing(runs)


def _without(run: RunLog, output: str) -> RunLog:
    """The output is cleaned as the lines were, apart from the arguments that it hides already."""
    shown = {cleaning.printable(one) for one in cleaning.without_secrets(output, str).splitlines()}

    def others(lines: list[LogLine]) -> list[LogLine]:
        return [line for line in lines if line.logger or line.text not in shown]

    return run._replace(first=others(run.first), last=others(run.last))


def _run(row: JobLog, source: JobLog) -> RunLog:
    def lines(stored: Iterable[list[Any]]) -> list[LogLine]:
        # The lines of a thread may have been added later than they were written.
        return [
            LogLine(row.attempt, utc(row.claimed_at) + timedelta(microseconds=since), *rest)
            for since, *rest in sorted(stored, key=lambda line: line[0])
        ]

    first, last = json.loads(source.lines or "[[], []]")
    if not source.left_out:
        first, last = first + last, []
    facts = (row.claim, row.attempt, row.redrives, row.jobs)
    return RunLog(*facts, lines(first), lines(last), source.left_out)


def shape(job: int, redrives: int, page_number: int, output: str) -> Shape:
    shown = page(job, page_number, output=output)
    items = (
        {
            "attempt": run.attempt,
            "summary": run.title,
            "before_redrive": run.redrives < redrives,
            "lines": [
                {"at": line.at, "level": line.level, "logger": line.logger, "text": line.text}
                for line in run.first + run.last
            ],
            "left_out": run.left_out,
            "left_out_after": len(run.first) if run.left_out else None,
        }
        for run in shown.rows
    )
    is_whole = page_number == 1 and not shown.has_more
    total = None if is_whole else counted(JobLog.objects.filter(job_id=job))
    return Paging(page_number, RUNS_A_PAGE).shape(shown, items, total)
