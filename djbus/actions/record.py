"""What an action is made of, and the choice among its wordings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from django.utils.functional import _StrOrPromise

# A sentence with `%(name)s` places, a function from a count to one, or several to choose from.
Wording: TypeAlias = "_StrOrPromise | Callable[[int], str] | tuple[_StrOrPromise, ...]"

# By name, in the order of declaration, which is also the order of a job's buttons.
ALL: dict[str, "Action"] = {}


def pattern(wording: Wording, parts: Mapping[str, object], count: int = 1) -> str:
    """The translated sentence. Of several, it is the first whose places `parts` can all fill."""
    if not isinstance(wording, tuple):
        return wording(count) if callable(wording) else str(wording)
    *specific, general = map(str, wording)
    filled = (one for one in specific if all(map(parts.get, re.findall(r"%\((\w+)\)", one))))
    return next(filled, general)


@dataclass(frozen=True, eq=False)
class Action:
    # Stored in each row of Activity, so it never changes.
    name: str
    # On its button.
    label: object
    # What was done, for the operator and under Activity. The row's facts fill its places.
    report: Wording
    _: KW_ONLY
    # What the operator is asked first, and the button that agrees, if `label` will not do.
    question: Wording = ""
    consequence: Wording = ""
    agree: Wording = ""
    # What the operator is told if there was nothing to do.
    refusal: Wording = ""
    # It cannot be undone, so its button is red and it asks even about one job.
    destructive: bool = False
    needs_payloads: bool = False
    # The last part of the dashboard's address for it, if that is not `name`.
    path: str = ""

    def __post_init__(self) -> None:
        # A second record of the same name only words the first one differently.
        ALL.setdefault(self.name, self)


@dataclass(frozen=True, eq=False, kw_only=True)
class JobAction(Action):
    """An action on any number of jobs. In its report, `%(jobs)s` says which."""

    states: tuple[str, ...]
    # Why a job in another state is refused, for the API and the command line.
    rule: str = ""
    # The outcome that it gives its jobs, if it ends them.
    ends_as: str = ""
    # Lists of jobs have a button for it wherever its states are.
    in_lists: bool = True
    one_at_a_time: bool = False
    # It works on a job's arguments, and those of a delivery or of queued mail are not its content.
    needs_plain_job: bool = False
    # It can pass over a job in the right state, such as one whose unique key is taken.
    may_pass_over: bool = False
