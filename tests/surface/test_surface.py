"""What projects rely on cannot change unnoticed. docs/upgrading.md makes the promise."""

import os
from pathlib import Path

import pytest

from djbus import testing
from tests.dashboard import rows
from tests.project.tasks import noop
from tests.surface import listing

SNAPSHOT = Path(__file__).with_name("surface.txt")
GONE = """\
These are gone or have changed, which breaks the projects that use them. Put them back.
A line may never be removed or renamed. It may change only as a signature gains an optional
parameter, at its end or keyword-only: then delete the old line yourself."""
NEW = "These are new. That is allowed once the docs describe them, and they then stay for good."
REWRITE = "To accept what is new: REWRITE_SURFACE=1 ./scripts/test tests/surface"


def differences(pinned, found):
    before, now = pinned.splitlines(), found.splitlines()
    gone = [f"  - {line}" for line in before if line not in now]
    new = [f"  + {line}" for line in now if line not in before]
    parts = ["\n".join([advice, *lines]) for advice, lines in ((GONE, gone), (NEW, new)) if lines]
    return "\n\n".join([*parts, REWRITE]) if parts else ""


@pytest.mark.django_db(transaction=True)
def test_public_surface_is_as_pinned():
    noop.enqueue()
    testing.drain()
    rows.process()
    rows.job()
    found = listing.text()

    takes_nothing_away = set(SNAPSHOT.read_text().splitlines()) <= set(found.splitlines())
    if os.environ.get("REWRITE_SURFACE") == "1" and takes_nothing_away:
        SNAPSHOT.write_text(found)
    if message := differences(SNAPSHOT.read_text(), found):
        pytest.fail(f"The public surface differs from {SNAPSHOT.name}.\n\n{message}", pytrace=False)


def test_rename_is_reported_as_a_loss_and_an_addition():
    message = differences("djbus.wait(job)\ndjbus.why(job)\n", "djbus.wait(job)\ndjbus.why(id)\n")

    assert message == f"{GONE}\n  - djbus.why(job)\n\n{NEW}\n  + djbus.why(id)\n\n{REWRITE}"
