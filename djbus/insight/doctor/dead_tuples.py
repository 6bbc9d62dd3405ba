"""Tables whose dead rows vacuum has left."""

from collections.abc import Iterator

from djbus.insight.database import vacuum
from djbus.insight.doctor.findings import Finding, looking


def examine() -> Iterator[Finding]:
    with looking() as snapshot:
        tables = vacuum.tables(snapshot)
    for table in tables:
        remedy = None if table.level == "ok" else table.remedy()
        yield Finding(table.level, "dead_tuples", table.sentence(), remedy)
    if not tables:
        yield Finding("ok", "dead_tuples", vacuum.all_clear())
