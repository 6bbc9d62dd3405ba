"""The timeline of a job's steps."""

import re
from typing import Any

from djbus.conf.language import gettext as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, number, size
from djbus.insight.jobs import step_timeline
from djbus.insight.jobs.reasons.explain import Explained
from djbus.insight.jobs.step_timeline import Line

_TONES = {"done": "good", "failed": "bad", "caught": "warn", "running": "active", "waiting": "info"}


def read(visit: Visit, snapshot: Snapshot, explained: Explained) -> dict[str, Any] | None:
    """The context of `parts/steps.html`, or None for a job without steps."""
    asked = visit.request.GET.get("step", "")
    chosen = int(asked) if re.fullmatch(r"\d{1,9}", asked) else None
    page = step_timeline.read(snapshot, explained, chosen, with_payloads=visit.sees_payloads)
    if not (page.lines or page.running):
        return None

    def to(step: int) -> str:
        return links.here(visit.request, step=step)

    def row(line: Line) -> dict[str, Any]:
        step = line.entry.step
        return {
            **line._asdict(),
            **line.entry._asdict(),
            "tone": _TONES.get(line.status, "quiet"),
            "started": Moment(step.started_at, snapshot.now),
            "event_url": step.event and links.to("event", step.event),
            "more_url": line.entry.has_more and to(step.number),
            "size": size(line.entry.result_size),
        }

    total = explained.job.steps
    label = _("%(first)s to %(last)s") % {"first": number(page.first), "last": number(page.last)}
    previous = to(page.first - 1) if page.first > 1 else None
    following = to(page.last + 1) if page.last < total else None
    return {
        "rows": [row(line) for line in page.lines],
        "running": page.running,
        "pager": (previous or following)
        and layout.PageLinks(f"{label} / {number(total)}", previous, following, ""),
        "first_url": previous and to(1),
        "latest_url": chosen is not None and links.here(visit.request, step=None),
    }
