"""The edits of a job's arguments, for its timeline."""

from datetime import datetime
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.insight.base import privacy
from djbus.insight.base.wording import Moment, Phrase, say
from djbus.insight.jobs.reads import JobView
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
            say(pattern, by=one["by"], when=Moment(datetime.fromisoformat(one["at"]), now)),
            one["claim"],
            job.scrub(one["before"]) if privacy.sees_payloads() else None,
        )
        for one in reversed(Facts.of(job).edits)
    ]
