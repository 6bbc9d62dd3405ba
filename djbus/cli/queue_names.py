"""The queue that a typed name means, and what to say if no queue has that name."""

from collections.abc import Collection
from typing import NamedTuple

from djbus.cli.exits import Exit
from djbus.conf import values
from djbus.insight.base import inputs
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import seen_names
from djbus.insight.queues import reads


class Meant(NamedTuple):
    name: str
    # What to tell the operator if nothing goes by that name.
    warning: str


def among(kind: str, name: str, known: Collection[str]) -> Meant:
    if name in known:
        return Meant(name, "")
    hint = values.suggestion(name, sorted(known)) if known else ""
    return Meant(name, f"No {kind} is known as {name!r}. {hint * hint.endswith('?')}".strip())


def find(given: object) -> Meant:
    text = inputs.name("queue", given)
    with reading() as snapshot:
        known = {*seen_names.read(snapshot)[0], *reads.read(snapshot)}
    return among("queue", inputs.meant(text, known), known)


def target(given: object) -> Meant:
    """A queue to act on. It may be new, so `*` or `a,b` is refused: it would seem to work."""
    found = find(given)
    if found.warning and set(found.name) & set("*,"):
        raise Exit.USAGE.error(f"Name one queue, not a pattern or a list. {found.warning}")
    return found
