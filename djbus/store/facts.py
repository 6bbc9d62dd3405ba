"""`Job.facts`: what is known about a job apart from its options, as a JSON object.

Every move carries the column along, so a new fact needs a name here and no change to any routine.

The first release has no such column. It reads and writes three facts inside `overrides`. So those
three are stored in both places, and only the copy in `overrides` counts: that release drops `facts`
as it moves a job, and leaves it stale as it replaces a unique one.
"""

import json
from collections.abc import Mapping
from typing import Any

_ALSO_IN_OVERRIDES = ("origin", "about", "trace")


def overrides_with(overrides: str | None, facts: Mapping[str, Any]) -> str | None:
    """The text to store in `overrides` for a job with these facts."""
    copies = {name: facts[name] for name in _ALSO_IN_OVERRIDES if name in facts}
    if not copies:
        return overrides
    return json.dumps({**json.loads(overrides or "{}"), **copies}, ensure_ascii=False)


def separate(overrides: str | None, facts: str | None) -> tuple[str | None, dict[str, Any]]:
    """From the two stored columns: the job's options alone, and all of its facts."""
    stored: dict[str, Any] = json.loads(facts) if facts else {}
    found = {name: fact for name, fact in stored.items() if name not in _ALSO_IN_OVERRIDES}
    if overrides is None or not any(f'"{name}"' in overrides for name in _ALSO_IN_OVERRIDES):
        return overrides, found
    options = json.loads(overrides)
    found.update({name: options.pop(name) for name in _ALSO_IN_OVERRIDES if name in options})
    return json.dumps(options) if options else None, found
