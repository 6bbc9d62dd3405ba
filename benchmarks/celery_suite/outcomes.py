"""What became of each test: a file with a line of JSON for each report of pytest's."""

import json
from pathlib import Path
from typing import NamedTuple


class Outcome(NamedTuple):
    # One of passed, failed, skipped and xfailed.
    status: str
    reason: str = ""


def append(path: Path, test: str, outcome: Outcome) -> None:
    with path.open("a") as file:
        file.write(json.dumps([test, *outcome]) + "\n")


def read(path: Path) -> dict[str, Outcome]:
    """A test has passed only if its set-up, its subtests and its teardown all did."""
    outcomes: dict[str, Outcome] = {}
    for test, status, reason in map(json.loads, path.read_text().splitlines()):
        if test not in outcomes or outcomes[test].status == "passed":
            outcomes[test] = Outcome(status, reason)
    return outcomes
