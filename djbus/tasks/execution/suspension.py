"""What the executor must know of a run that uses steps. `djbus/steps/` has the steps themselves."""

from collections import OrderedDict

from djbus.store.claims import Claim, Receipt
from djbus.store.outcomes import Failure, Setback


class Suspended(BaseException):
    """Unwinds a task whose job gives up its thread. `except Exception` lets it pass.

    The job is at the step with this number and name, if any. An `each` pauses for `delay` seconds.
    """

    def __init__(self, step: int | None, name: str | None, delay: float) -> None:
        super().__init__("The job is suspended, and will run again from its top.")
        self.step, self.name, self.delay = step, name, delay


class Stretch:
    """One run of a job with steps, from its claim to its outcome."""

    def __init__(self, claim: Claim) -> None:
        # Once the job has made progress, this has its attempts back.
        self.claim = claim
        # It counts even if the task swallows the exception.
        self.suspension: Suspended | None = None
        # The row that an `each` is handling by itself, which a failure then names.
        self.row: str | None = None


# By job id and claim number. It is empty while no job with steps runs, which is cheap to check.
stretches: dict[tuple[int, int], Stretch] = {}
# The latest stretches to have ended. The claims of earlier ones are fenced by now.
_ended: OrderedDict[tuple[int, int], Receipt] = OrderedDict()
_MOST_ENDED = 1000


def end(claim: Claim) -> None:
    if claim[:2] in stretches:
        _ended[claim[:2]] = claim.receipt
        del stretches[claim[:2]]
        if len(_ended) > _MOST_ENDED:
            _ended.popitem(last=False)


def refuse_if_ended(claim: Claim) -> None:
    """A coroutine or a thread that a run left behind would number its steps from 1 again."""
    if _ended.get(claim[:2]) is claim.receipt:
        raise Suspended(None, None, 0)


def as_now(claim: Claim) -> Claim:
    """The claim with the attempts that its job has now."""
    stretch = stretches.get(claim[:2])
    return stretch.claim if stretch else claim


def raise_if_swallowed(claim: Claim) -> None:
    if (stretch := stretches.get(claim[:2])) and stretch.suspension:
        raise stretch.suspension


def among(error: BaseException) -> Suspended | None:
    """The suspension that an error is, or that a task group has wrapped with nothing else."""
    if isinstance(error, BaseExceptionGroup):
        found = [among(one) for one in error.exceptions]
        return found[0] if all(found) else None
    return error if isinstance(error, Suspended) else None


def naming_row(claim: Claim, setback: Setback) -> Setback:
    stretch = stretches.get(claim[:2])
    if not (stretch and stretch.row and setback.failure):
        return setback
    error_class, message, traceback = setback.failure
    failure = Failure(
        error_class, f"{message} (at {stretch.row})", f"{traceback}It failed at {stretch.row}.\n"
    )
    return setback._replace(failure=failure)
