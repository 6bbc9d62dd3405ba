"""The health of djbus's tables: dead tuples, bloated indexes, and what holds back vacuum."""

from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.insight.base.wording import Name, say
from djbus.insight.database import indexes, vacuum
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts


def dead_tuples() -> Iterator[Finding]:
    """Name the tables whose dead rows vacuum has left."""
    with snapshot_with_timeouts() as snapshot:
        tables = vacuum.tables(snapshot)
    for table in tables:
        remedy = None if table.level == "ok" else table.remedy()
        yield Finding(table.level, "dead_tuples", table.sentence(), remedy)
    if not tables:
        yield Finding("ok", "dead_tuples", vacuum.all_clear())


def bloat() -> Iterator[Finding]:
    """Name the indexes that a past backlog has left large."""
    with snapshot_with_timeouts() as snapshot:
        found = indexes.bloated(snapshot, indexes.read(snapshot))
    remedy = say(_("Run %(command)s. Workers go on."), command=Name("manage.py bus reindex"))
    for one in found:
        yield Finding("warning", "bloated_index", one.sentence(), remedy)
    if not found:
        yield Finding("ok", "bloat", say(_("No index is bloated.")))


def vacuum_holders() -> Iterator[Finding]:
    """Name the sessions, prepared transactions, slots and standbys that hold back vacuum."""
    with snapshot_with_timeouts() as snapshot:
        holders = vacuum.long_holders(snapshot)
    for holder in holders:
        level = vacuum.HELD_SECONDS.level(holder.seconds)
        yield Finding(level, f"held_by_{holder.kind}", holder.sentence(), holder.remedy())
    if not holders:
        yield Finding("ok", "vacuum", vacuum.none_held())
