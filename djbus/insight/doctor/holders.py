"""Sessions, prepared transactions, slots and standbys that hold back vacuum."""

from collections.abc import Iterator

from djbus.insight.database import vacuum
from djbus.insight.doctor.findings import Finding, looking


def examine() -> Iterator[Finding]:
    with looking() as snapshot:
        holders = vacuum.long_holders(snapshot)
    for holder in holders:
        level = vacuum.HELD_SECONDS.level(holder.seconds)
        yield Finding(level, f"held_by_{holder.kind}", holder.sentence(), holder.remedy())
    if not holders:
        yield Finding("ok", "vacuum", vacuum.none_held())
