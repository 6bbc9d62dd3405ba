"""The tables, indexes, constraints and routines, against what the migrations make.

What a project or a newer release has added is no fault, unless it would refuse djbus's rows.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.db import models, router

from djbus import private_apis
from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, say
from djbus.insight.database import indexes
from djbus.insight.database.indexes import Index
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
# The models omit these indexes, which only PostgreSQL has. Migrations make them with SQL.
_OF_POSTGRESQL = {
    "djbus_job": {"djbus_job_labels": (["labels"], "labels IS NOT NULL")},
    "djbus_finishedjob": {
        "djbus_finished_labels": (["labels"], "labels IS NOT NULL"),
        "djbus_finished_search": (["task", "queue", "enqueued_at"], "true"),
    },
}
# These are on expressions, which each version of PostgreSQL prints its own way, so names must do.
_OF_EXPRESSIONS = {
    "djbus_job": ("djbus_job_fair", "djbus_job_fair_waiters", "djbus_job_items", "djbus_job_named"),
    "djbus_deadjob": ("djbus_deadjob_named",),
    "djbus_finishedjob": ("djbus_finishedjob_named",),
}


class Column(NamedTuple):
    type: str
    is_required: bool
    sorts_as_c: bool

    def __str__(self) -> str:
        return self.type + ' COLLATE "C"' * self.sorts_as_c + " NOT NULL" * self.is_required


class Key(NamedTuple):
    """An index. Its name is None where Django chooses one, and then any name will do."""

    name: str | None
    columns: list[str]
    is_unique: bool
    condition: str = "true"


def examine() -> Iterator[Finding]:
    caller = Caller()
    with snapshot_with_timeouts() as snapshot:
        present = indexes.read(snapshot)
        found = list(_of_routines(caller))
        for model in apps.get_app_config("djbus").get_models():
            if router.allow_migrate_model(caller.alias, model):
                # Comparing conditions would fail if they name a column that is missing.
                faults = list(_of_columns(snapshot, model))
                found += faults or _of_constraints(snapshot, model, present)
    found += [_invalid(one) for one in present if not (one.is_valid or one.is_busy)]
    agreed = say(_("Columns, indexes, constraints and routines are as the migrations made them."))
    yield from found or [Finding("ok", "schema", agreed)]


def _drift(code: str, pattern: str, name: str, **parts: object) -> Finding:
    command = Name("manage.py sqlmigrate djbus <migration>")
    remedy = say(_("Put it back as %(command)s shows it."), command=command)
    return Finding("problem", code, say(pattern, it=Name(name), **parts), remedy)


def _invalid(index: Index) -> Finding:
    pattern = _("The index %(name)s is invalid: a build of it was interrupted.")
    remedy = say(_("Run %(command)s."), command=Name("manage.py bus reindex"))
    phrase = say(pattern, name=Name(index.name))
    return Finding("warning" if index.is_leftover else "problem", "invalid_index", phrase, remedy)


def _of_columns(snapshot: Snapshot, model: Any) -> Iterator[Finding]:
    table, fields = model._meta.db_table, {one.column: one for one in model._meta.concrete_fields}
    if not (rows := snapshot.rows(_COLUMNS, [table])):
        yield _drift("missing_table", _("The table %(it)s is missing."), table)
        return
    present = {row[0]: Column(*row[1:4]) for row in rows}
    for name, field in fields.items():
        kind = field.db_parameters(Caller().connection)
        spelt = kind["type"].lower().replace(", ", ",")
        wanted = Column(spelt, not field.null, kind.get("collation") == "C")
        column = f"{table}.{name}"
        if name not in present:
            yield _drift("missing_column", _("The column %(it)s is missing."), column)
        elif present[name] != wanted:
            pattern = _("The column %(it)s is %(found)s, and should be %(wanted)s.")
            yield _drift("changed_column", pattern, column, found=present[name], wanted=wanted)
    for name in (name for name, *_kind, has_default in rows if not has_default):
        if name in fields and fields[name].db_returning:
            pattern = _("The column %(it)s has lost its default or identity.")
            yield _drift("missing_default", pattern, f"{table}.{name}")
        if name not in fields and present[name].is_required:
            pattern = _("The column %(it)s is not djbus's, and refuses rows that leave it out.")
            remedy = say(_("Drop it, or give it a default."))
            phrase = say(pattern, it=Name(f"{table}.{name}"))
            yield Finding("problem", "extra_column", phrase, remedy)


def _of_constraints(snapshot: Snapshot, model: Any, present: list[Index]) -> Iterator[Finding]:
    meta, editor = model._meta, Caller().connection.schema_editor(collect_sql=True)
    keys, checks = [Key(None, [field.column for field in meta.pk_fields], is_unique=True)], {}
    for field in meta.concrete_fields:
        if (field.db_index or field.unique) and not field.primary_key:
            keys.append(Key(None, [field.column], field.unique))
    for one in (*meta.indexes, *meta.constraints):
        condition = private_apis.condition_sql(one, model, editor) or "true"
        if isinstance(one, models.CheckConstraint):
            checks[one.name] = condition
        else:
            names = [meta.get_field(name.removeprefix("-")).column for name in one.fields]
            keys.append(Key(one.name, names, isinstance(one, models.UniqueConstraint), condition))
    for name, (names, condition) in _OF_POSTGRESQL.get(meta.db_table, {}).items():
        keys.append(Key(name, names, is_unique=False, condition=condition))
    yield from _of_keys(snapshot, meta.db_table, keys, present)
    for name in _OF_EXPRESSIONS.get(meta.db_table, ()):
        if not any(one.name == name for one in present):
            yield _drift("missing_index", _("The index %(it)s is missing."), name)
    yield from _of_checks(snapshot, meta.db_table, checks)


def _of_keys(
    snapshot: Snapshot, table: str, keys: list[Key], present: list[Index]
) -> Iterator[Finding]:
    own = [one for one in present if one.table == table and not one.is_leftover]
    for key in keys:
        named = [one for one in own if key.name in (None, one.name)]
        if any(
            ([name.strip('"') for name in one.columns], one.is_unique)
            == (key.columns, key.is_unique)
            and _agree(snapshot, table, one.condition, key.condition)
            for one in named
        ):
            continue
        if named and key.name:
            yield _drift("changed_index", _("The index %(it)s has been changed."), key.name)
        else:
            name = key.name or f"{table} ({', '.join(key.columns)})"
            yield _drift("missing_index", _("The index %(it)s is missing."), name)


def _of_checks(snapshot: Snapshot, table: str, checks: dict[str, str]) -> Iterator[Finding]:
    present: dict[str, str] = dict(snapshot.rows(_CHECKS, [table])) if checks else {}
    for name, wanted in checks.items():
        if name not in present:
            pattern = _("The constraint %(it)s is missing, or not validated.")
            yield _drift("missing_constraint", pattern, name)
        elif not _agree(snapshot, table, present[name], wanted):
            yield _drift("changed_constraint", _("The constraint %(it)s has been changed."), name)


def _agree(snapshot: Snapshot, table: str, one: str, other: str) -> bool:
    """Compare two conditions through the planner, as Django and PostgreSQL spell them apart."""
    if one == other:
        return True
    sql = f"EXPLAIN (VERBOSE, FORMAT JSON) SELECT ({one}), ({other}) FROM {table}"
    [([plan],)] = snapshot.rows(sql.replace("%", "%%"))
    return len(set(plan["Plan"]["Output"])) == 1


def _of_routines(caller: Caller) -> Iterator[Finding]:
    for name in routine_sets.damaged(caller.connection, caller.schema()):
        phrase = say(_("The routine %(it)s is missing, or has been changed."), it=Name(name))
        remedy = say(_("Run %(it)s."), it=Name(caller.migrate_command))
        yield Finding("problem", "changed_routine", phrase, remedy)
