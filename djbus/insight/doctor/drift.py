"""The tables, indexes, constraints and routines, against what the migrations make.

What a project or a newer release has added is no fault, unless it would refuse djbus's rows.
"""

from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, Phrase, say
from djbus.insight.database import indexes
from djbus.insight.database.indexes import Index
from djbus.insight.doctor import expected_schema
from djbus.insight.doctor.expected_schema import Column, Table
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts
from djbus.store.schema import routine_sets

_COLUMNS = """
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), a.attnotnull,
        a.attcollation = 'pg_catalog."C"'::regcollation, a.atthasdef OR a.attidentity <> ''
    FROM pg_attribute a WHERE a.attrelid = to_regclass(%s) AND a.attnum > 0 AND NOT a.attisdropped
"""
_CHECKS = """
    SELECT conname, pg_get_expr(conbin, conrelid) FROM pg_constraint
    WHERE conrelid = %s::regclass AND contype = 'c' AND convalidated
"""


def examine() -> Iterator[Finding]:
    caller = Caller()
    with snapshot_with_timeouts() as snapshot:
        present = indexes.read(snapshot)
        found = list(_of_routines(caller))
        for table in expected_schema.tables(caller.connection):
            found += _of_table(snapshot, table, [one for one in present if one.table == table.name])
    found += [_invalid(one) for one in present if not (one.is_valid or one.is_busy)]
    agreed = say(_("Columns, indexes, constraints and routines are as the migrations made them."))
    yield from found or [Finding("ok", "schema", agreed)]


def _drift(code: str, phrase: Phrase) -> Finding:
    command = Name("manage.py sqlmigrate djbus <migration>")
    remedy = say(_("Put it back as %(command)s shows it."), command=command)
    return Finding("problem", code, phrase, remedy)


def _invalid(index: Index) -> Finding:
    pattern = _("The index %(name)s is invalid: a build of it was interrupted.")
    remedy = say(_("Run %(command)s."), command=Name("manage.py bus reindex"))
    phrase = say(pattern, name=Name(index.name))
    return Finding("warning" if index.is_leftover else "problem", "invalid_index", phrase, remedy)


def _of_table(snapshot: Snapshot, table: Table, present: list[Index]) -> list[Finding]:
    if faults := list(_of_columns(snapshot, table)):
        # Comparing index conditions would fail if they name a column that is missing.
        return faults
    return [*_of_keys(snapshot, table, present), *_of_checks(snapshot, table)]


def _of_columns(snapshot: Snapshot, table: Table) -> Iterator[Finding]:
    rows = snapshot.rows(_COLUMNS, [table.name])
    if not rows:
        yield _drift("missing_table", say(_("The table %(it)s is missing."), it=Name(table.name)))
        return
    present = {row[0]: Column(*row[1:4]) for row in rows}
    for name, wanted in table.columns.items():
        column = Name(f"{table.name}.{name}")
        if name not in present:
            yield _drift("missing_column", say(_("The column %(it)s is missing."), it=column))
        elif present[name] != wanted:
            pattern = _("The column %(it)s is %(found)s, and should be %(wanted)s.")
            phrase = say(pattern, it=column, found=present[name], wanted=wanted)
            yield _drift("changed_column", phrase)
    for name, *_kind, has_default in rows:
        if name in table.defaults and not has_default:
            pattern = _("The column %(it)s has lost its default or identity.")
            yield _drift("missing_default", say(pattern, it=Name(f"{table.name}.{name}")))
        if name not in table.columns and present[name].is_required and not has_default:
            pattern = _("The column %(it)s is not djbus's, and refuses rows that leave it out.")
            phrase = say(pattern, it=Name(f"{table.name}.{name}"))
            yield Finding(
                "problem", "extra_column", phrase, say(_("Drop it, or give it a default."))
            )


def _of_keys(snapshot: Snapshot, table: Table, present: list[Index]) -> Iterator[Finding]:
    for key in table.keys:
        named = [one for one in present if key.name in (None, one.name) and not one.is_leftover]
        if any(
            ([name.strip('"') for name in one.columns], one.is_unique)
            == (key.columns, key.is_unique)
            and _agree(snapshot, table, one.condition, key.condition)
            for one in named
        ):
            continue
        name = Name(key.name or f"{table.name} ({', '.join(key.columns)})")
        if named and key.name:
            yield _drift("changed_index", say(_("The index %(it)s has been changed."), it=name))
        else:
            yield _drift("missing_index", say(_("The index %(it)s is missing."), it=name))


def _of_checks(snapshot: Snapshot, table: Table) -> Iterator[Finding]:
    present: dict[str, str] = dict(snapshot.rows(_CHECKS, [table.name])) if table.checks else {}
    for name, wanted in table.checks.items():
        if name not in present:
            pattern = _("The constraint %(it)s is missing, or not validated.")
            yield _drift("missing_constraint", say(pattern, it=Name(name)))
        elif not _agree(snapshot, table, present[name], wanted):
            pattern = _("The constraint %(it)s has been changed.")
            yield _drift("changed_constraint", say(pattern, it=Name(name)))


def _agree(snapshot: Snapshot, table: Table, one: str, other: str) -> bool:
    """Compare two conditions through the planner, as Django and PostgreSQL spell them apart."""
    if one == other:
        return True
    sql = f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT ({one}), ({other}) FROM {table.name}"
    [([plan],)] = snapshot.rows(sql.replace("%", "%%"))
    return len(set(plan["Plan"]["Output"])) == 1


def _of_routines(caller: Caller) -> Iterator[Finding]:
    for name in routine_sets.damaged(caller.connection, caller.schema()):
        phrase = say(_("The routine %(it)s is missing, or has been changed."), it=Name(name))
        remedy = say(_("Run %(it)s."), it=Name(caller.migrate_command))
        yield Finding("problem", "changed_routine", phrase, remedy)
