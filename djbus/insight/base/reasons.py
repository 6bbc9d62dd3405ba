"""A reason, what one is made from, and the parts that several kinds share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.wording import Count, Phrase, last_word, number, say
from djbus.insight.jobs.reads import JobView
from djbus.insight.limits.holders import Keys
from djbus.insight.processes.fleet import Fleet
from djbus.insight.queues.reads import QueueState
from djbus.insight.workflows.chains import Chain

# A scheduler that leaves a due job for this long is not doing its work.
OVERDUE_AFTER = 60.0

Verdict = Literal["ok", "degraded", "stalled"]


@dataclass(frozen=True)
class Reason:
    """`code` and `facts` are for programs; `str(reason)` is the sentence."""

    code: str
    phrase: Phrase = field(repr=False, compare=False)
    facts: dict[str, Any]

    def __str__(self) -> str:
        return str(self.phrase)


def finding(verdict: Verdict, code: str, phrase: Phrase, **facts: Any) -> Reason:
    """A reason for the verdict on the whole bus."""
    return Reason(code, phrase, {"verdict": verdict, **facts})


@dataclass(frozen=True)
class Circumstances:
    now: datetime
    fleet: Fleet
    queues: Mapping[str, QueueState]
    # For each ready job, the jobs before it in its queue.
    ahead: Mapping[int, Count]
    keys: Keys
    # For each job that waits for jobs, or was cancelled with one.
    chains: Mapping[int, Chain]
    # The reasons of the jobs at which those chains end, unless they wait for jobs too.
    holdups: Mapping[int, Reason] = field(default_factory=dict)


def error_facts(job: JobView) -> dict[str, Any]:
    error, message = job.failure[:2] if job.failure else ("", "")
    attempts = {"attempt": job.attempts, "max_attempts": job.max_attempts}
    return {"error": error, "message": message, **attempts}


def cause_of_death(cause: str | None, error_class: str, attempts: int | None = None) -> Phrase:
    if attempts is None:
        exhausted = _("The last attempt failed with %(error)s.")
    else:
        exhausted = ngettext(
            "Its only attempt failed with %(error)s.",
            "All %(n)s attempts failed, the last with %(error)s.",
            attempts,
        )
    pattern = {
        "not_retryable": _("Failed with %(error)s, which the task does not retry on."),
        "aborted": _("The task gave up, by raising %(error)s."),
        "crashed": _("It kept killing its process, even when it ran alone."),
        "unknown_task": _("No worker had the task, or took these arguments, for an hour."),
        "interrupted": _("A crash or a shutdown cut it off, and its task never reruns by itself."),
        "unfit_event": _("A key or label template of its subscriber does not fit the event."),
        "unstorable_result": _("The task ran to its end, but its result cannot be stored."),
    }.get(cause or "", exhausted)
    return say(pattern, error=last_word(error_class), n=number(attempts or 0))
