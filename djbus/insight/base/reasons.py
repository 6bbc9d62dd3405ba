"""A reason: a code, facts and a sentence that say why something is in its state."""

from dataclasses import dataclass, field
from typing import Any, Literal

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base import privacy
from djbus.insight.base.wording import Phrase, last_word, number, say
from djbus.tasks.serialization.errors import cut

# A scheduler that leaves a due job for this long is not doing its work.
OVERDUE_AFTER = 60.0
_LONGEST_QUOTE = 300

Verdict = Literal["ok", "degraded", "stalled"]


@dataclass(frozen=True)
class Reason:
    """Why a job, or the whole bus, is in its state.

    `code` and `facts` are for programs, and `str(reason)` is the sentence for people:

        if djbus.why(result).code == "no_worker": ...
    """

    code: str
    phrase: Phrase = field(repr=False, compare=False)
    facts: dict[str, Any]

    def __str__(self) -> str:
        return str(self.phrase)


def finding(verdict: Verdict, code: str, phrase: Phrase, **facts: Any) -> Reason:
    """Make a reason for the health verdict."""
    return Reason(code, phrase, {"verdict": verdict, **facts})


def error_text(message: str) -> Phrase | None:
    """Quote an error's message for a reader who sees payloads, as it may repeat the arguments."""
    if not privacy.sees_payloads():
        return None
    quote = cut(message, _LONGEST_QUOTE).rstrip(".")
    return say(_("The error was: %(cause)s"), cause=f"{quote}.")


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
        "row_deleted": _("A row that it was given has been deleted."),
        "step_error": _("It used a step in a way that cannot work, which no retry would mend."),
    }.get(cause or "", exhausted)
    return say(pattern, error=last_word(error_class), n=number(attempts or 0))
