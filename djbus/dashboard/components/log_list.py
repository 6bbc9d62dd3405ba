"""What a job has logged or printed, run by run."""

from typing import Any

from django.utils import timezone
from django.utils.html import escape
from django.utils.safestring import mark_safe

from djbus.dashboard import layout
from djbus.dashboard.access import Visit
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment
from djbus.insight.logs import reads
from djbus.insight.logs.reads import LogLine, RunLog

_PAGE = "log-page"
_TONES = {"WARNING": "warn", "ERROR": "bad", "CRITICAL": "bad"}


def read(visit: Visit, snapshot: Snapshot, job: int, output: str) -> dict[str, Any] | None:
    """The context of `parts/logs.html`, or None for a job that has written nothing."""
    page = reads.page(job, layout.page_number(visit, _PAGE), output=output)
    if not (page.rows or page.has_more) and page.number == 1:
        return None
    runs = [
        (run, _html(run), lines and Moment(lines[0].at, snapshot.now))
        for run in page.rows
        for lines in [run.first or run.last]
    ]
    pager = layout.pager(visit, page, _PAGE)
    # The pager's own label counts in pages of the usual size.
    return {"runs": runs, "pager": pager and pager._replace(label="")}


def _html(run: RunLog) -> str:
    """A template's loop would take a tenth of a second over a full log."""
    zone = timezone.get_current_timezone()

    def row(line: LogLine) -> str:
        at = line.at.astimezone(zone).time().isoformat("milliseconds")
        source = escape(f"{line.level} {line.logger}".strip())
        tone = _TONES.get(line.level, "quiet")
        return f'<span class="bus-{tone}"><i>{at} {source}</i> {escape(line.text)}\n</span>'

    gap = [f"<b>{escape(run.gap)}\n</b>"] if run.left_out else []
    return mark_safe("".join([*map(row, run.first), *gap, *map(row, run.last)]))
