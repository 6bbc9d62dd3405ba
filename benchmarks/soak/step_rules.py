"""The checker's rules for jobs that take steps."""

from collections.abc import Iterator

from benchmarks.soak.evidence import Evidence
from benchmarks.soak.kinds import CHILDREN, KINDS, RECEIVED, ROWS


def steps(evidence: Evidence) -> Iterator[str]:
    """No step ran again once it was stored, and every replay gave the same result."""
    history = evidence.history
    for (token, name), values in history.given.items():
        claims = history.stepped.get((token, name))
        if any(value != values[0] for value in values):
            yield f"The step {name} of {token} gave {values}."
        # The result of such a step is the number of the claim that stored it.
        elif claims and [claim for claim in claims if claim >= values[0]] != values[:1]:
            yield f"Claim {values[0]} of {token} stored {name}, and claims {claims} ran it."


def writes(evidence: Evidence) -> Iterator[str]:
    """The writes of each atomic step, and of each page of a backfill, happened once."""
    names = ("reserve", *(f"row/{row}" for row in range(ROWS)))
    owed = {f"{token}/{name}" for token in _steppers(evidence) for name in names}
    for write in owed | evidence.step_effects.keys():
        if evidence.step_effects[write] != (write in owed):
            yield f"The write of {write} happened {evidence.step_effects[write]} times."


def events(evidence: Evidence) -> Iterator[str]:
    """Each job was given each of its events once and in order, and none was left waiting."""
    for token in _steppers(evidence):
        for name, payload in RECEIVED.items():
            given = evidence.history.given.get((token, name))
            if not given:
                yield f"{token} never came past its wait for {name}."
                break
            if given[0] != payload:
                yield f"{token} was given {given[0]} in place of {payload}."


def children(evidence: Evidence) -> Iterator[str]:
    """Each child was made once, and its parent was given its result."""
    for token in _steppers(evidence):
        receipts = []
        for child in (f"{token}/{name}" for name in CHILDREN):
            jobs = {run.job for run in evidence.runs_of.get(child, ())}
            if len(jobs) != 1:
                yield f"{child} was made {len(jobs)} times."
            elif ending := evidence.endings.get(min(jobs)):
                receipts.append(list(ending.receipt or ()))
        [given, *_] = evidence.history.given.get((token, "children"), [None])
        if given != receipts:
            yield f"{token} was given {given}, but its children returned {receipts}."


def _steppers(evidence: Evidence) -> list[str]:
    return [token for token, call in evidence.calls.items() if KINDS[call.kind].steps]
