"""The keys and labels in a row of Activity, which outlives the jobs that they were made for."""

import re
from collections.abc import Callable, Mapping
from typing import Any

# A row with this fact was stored without secrets. The first release stored keys as they were.
SCRUBBED = "scrubbed"
_KEY = re.compile(r"(^\w+:)(.*)", re.DOTALL)
# A typed label, key or argument may hold anything, so all of a scope after one counts as its text.
_SCOPE = re.compile(r"(^waiting on \w+:|\b(?:label|key|search|arg|about): )(.*)", re.DOTALL)
_PATTERNS = {"lock": _KEY, "fair_key": _KEY, "scope": _SCOPE}


def has_any(facts: Mapping[str, Any]) -> bool:
    """Whether the facts have a key or a label of the job that they name."""
    return "lock" in facts or bool(_SCOPE.search(facts.get("scope", "")))


def replaced(facts: Mapping[str, Any], hide: Callable[[str], str]) -> dict[str, Any]:
    """The facts, with the text of each key and label passed through `hide`."""
    return {
        name: _PATTERNS[name].sub(lambda found: found[1] + hide(found[2]), one)
        if name in _PATTERNS
        else one
        for name, one in facts.items()
    }
