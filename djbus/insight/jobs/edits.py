"""The edits of a job's arguments, for its timeline."""

from datetime import datetime
from typing import NamedTuple

from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.insight.base import privacy
from djbus.insight.base.paging import Page
from djbus.insight.base.wording import Moment, Phrase, say
from djbus.insight.jobs.reads import JobView
from djbus.models import FailedEvent
from djbus.tasks.serialization.facts import Facts


class Edit(NamedTuple):
    phrase: Phrase
    # The job's last claim before the edit.
    claim: int
    # The arguments that it replaced, for a reader who may see them.
    before: str | None


def of(job: JobView, now: datetime) -> list[Edit]:
    """The job's edits, the newest first."""
    pattern = (
        _("Its payload was edited by %(by)s %(when)s.")
        if job.event
        else _("Its arguments were edited by %(by)s %(when)s.")
    )
    return [
        Edit(
            say(pattern, by=one["by"], when=Moment(datetime.fromisoformat(one["at"]), utc(now))),
            one["claim"],
            job.scrub(one["before"]) if privacy.sees_payloads() else None,
        )
        for one in reversed(Facts.of(job).edits)
    ]


def among(job: JobView, failures: Page[FailedEvent], now: datetime) -> list[tuple[int, Edit]]:
    """Each edit, with the id of the failed attempt that it came after, or 0 to come last."""
    found = []
    for edit in of(job, now):
        after = next((one for one in failures.rows if one.claim <= edit.claim), None)
        if after or not failures.has_more:
            found.append((after.id if after else 0, edit))
    return found
