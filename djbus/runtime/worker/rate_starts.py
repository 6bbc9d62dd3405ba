"""The starts that rate keys counted for jobs which a worker then handed back."""

from collections.abc import Iterable

from djbus.store.outcomes import Setback
from djbus.tasks.execution.reports import Report


def unused(reports: Iterable[Report]) -> list[tuple[int, int]]:
    """The ids and claim numbers of the jobs with a rate key that never reached their task."""
    return [
        (claim.id, claim.number)
        for claim, outcome, *_ in reports
        if "\nrate:" in f"\n{claim.keys}"
        and not claim.members
        and isinstance(outcome, Setback)
        and outcome.is_hand_back
    ]
