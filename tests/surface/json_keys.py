"""The keys that `bus --json` prints, read from a bus that has something for each view."""

import json

from tests.cli.console import bus
from tests.cli.views import every_view
from tests.dashboard import rows

# What is below these is named by the project, or depends on a code or a state.
_OPEN = ("facts", "labels", "states")


def read():
    lines = set()
    others = [["why", rows.job()], ["doctor"], ["reindex", "--sql"], ["pause", "mail"]]
    for words in [*every_view(), *others]:
        named = words[:-1] if {"show", "why"} & set(words) else words
        printed = json.loads(bus(*words, "--json").out)
        lines |= {f"bus {' '.join(named)} --json {path}" for path in _paths(printed, "")}
    return lines


def _paths(value, above):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{above}[]")
    elif isinstance(value, dict):
        for key, below in value.items():
            yield f"{above}.{key}"
            yield from () if key in _OPEN else _paths(below, f"{above}.{key}")
