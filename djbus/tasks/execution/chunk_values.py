"""What a chunked task's function is given for each job, and what it must give back."""

from collections.abc import Mapping, Sequence
from typing import Any

from djbus.exceptions import BusError, UnknownTask


def item_of(task: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A job from before its task was chunked may have passed its item by name."""
    given = [*args, *kwargs.values()]
    if len(given) != 1:
        raise UnknownTask(
            f"{task} does not take the job's arguments: it is chunked, so a job must have "
            f"one item, and this one has {len(given)} arguments."
        )
    return given[0]


def outcomes_of(task: str, value: object, items: int) -> Sequence[object]:
    """One result or exception for each item, from what the function returned."""
    if value is None:
        return [None] * items
    if not isinstance(value, list | tuple):
        returned = f"a value of type {type(value).__name__}"
    elif len(value) != items:
        returned = f"a list of length {len(value)}"
    else:
        return value
    raise BusError(
        f"{task} returned {returned} for a chunk of {items}. A chunked task must return None, "
        "or a list with one outcome for each item, in order."
    )
