"""What `bus reindex` has to do, and why."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from djbus.conf.language import gettext as _
from djbus.exceptions import InvalidOption
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, Phrase, say
from djbus.insight.database import indexes, vacuum
from djbus.insight.database.indexes import Index


@dataclass(frozen=True)
class Step:
    index: Index
    cause: Literal["leftover", "invalid", "bloated", "named"]


def plan(snapshot: Snapshot, names: Sequence[str] = ()) -> list[Step]:
    """Plan to mend broken indexes, and to rebuild the named ones or else the bloated ones."""
    present = indexes.read(snapshot)
    by_name = {one.name: one for one in present}
    # A name may also be given with its schema, as `--sql` prints it.
    qualified = {one.sql_name.lower(): one.name for one in present}
    names = [qualified.get(name, name) for name in names]
    for name in names:
        if name not in by_name:
            nearest = difflib.get_close_matches(name[:100], by_name, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else r"List them with psql's \di."
            raise InvalidOption(f"djbus has no index {name!r}. {hint}")
    broken = [one for one in present if not (one.is_valid or one.is_busy)]
    steps = [Step(one, "leftover") for one in broken if one.is_leftover]
    steps += [Step(one, "invalid") for one in broken if not one.is_leftover]
    if names:
        named = (by_name[name] for name in dict.fromkeys(names))
        return steps + [Step(one, "named") for one in named if one.is_valid]
    return steps + [Step(one, "bloated") for one, _needed in indexes.bloated(snapshot, present)]


def is_under_way(snapshot: Snapshot) -> bool:
    """Whether an index is being built, by a migration or for a host that has since died."""
    return any(one.is_busy for one in indexes.read(snapshot))


def obstacle(snapshot: Snapshot, steps: Sequence[Step]) -> Phrase | None:
    """Say why this database role should not begin the steps, or return None."""
    for step in steps:
        if not step.index.is_mine:
            pattern = _(
                "Only %(owner)s can rebuild %(index)s. %(flag)s prints the commands for it."
            )
            names = {"owner": step.index.owner, "index": step.index.name, "flag": "--sql"}
            return say(pattern, **{key: Name(text) for key, text in names.items()})
    if any(step.cause != "leftover" for step in steps):
        for holder in vacuum.long_holders(snapshot):
            if holder.kind in ("session", "prepared"):
                waits = say(_("A rebuild would wait for it, so none was begun."))
                return holder.sentence() + waits + holder.remedy()
    return None
