"""What migrations install beside the tables: the routines and the storage parameters.

A routine's name carries a version. A released one is never edited: a change is a new file, so
that the previous release's workers keep calling theirs.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

from django.db import migrations, router
from django.db.backends.base.base import BaseDatabaseWrapper

# The live table swings between empty and huge, so its statistics mislead the planner.
_PINNED = """
    SET search_path = {schema} SET plan_cache_mode = force_generic_plan SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
"""
_SCHEMA = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"


def _schema(connection: BaseDatabaseWrapper) -> str | None:
    """The schema of djbus's tables, or None where this database is not meant to run djbus."""
    if connection.vendor != "postgresql":
        return None
    if not router.allow_migrate(connection.alias, "djbus", model_name="job"):
        return None
    with connection.cursor() as cursor:
        cursor.execute(_SCHEMA, ["djbus_job"])
        found = cursor.fetchone()
    return found[0] if found else None


def _execute(connection: BaseDatabaseWrapper, statements: Sequence[str]) -> None:
    if schema := _schema(connection):
        with connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement.replace("{pinned}", _PINNED).replace("{schema}", schema))


@cache
def _files() -> dict[str, Traversable]:
    """The store has most of the routines, and each feature its own."""
    folders = (package / "routines" for package in resources.files("djbus").iterdir())
    files = (file for folder in folders if folder.is_dir() for file in folder.iterdir())
    return {file.name.removesuffix(".sql"): file for file in files if file.name.endswith(".sql")}


def sources() -> dict[str, str]:
    return {name: file.read_text("utf-8") for name, file in _files().items()}


def _creations(names: Iterable[str]) -> list[str]:
    """A file holds a function, a procedure or a type. The others use the types, which go first."""
    types, routines = [], []
    for source in (_files()[name].read_text("utf-8") for name in names):
        _, kind, rest = re.split(r"(?m)^CREATE (\w+) ", source, maxsplit=1)
        if kind == "TYPE":
            unless_there = "EXCEPTION WHEN duplicate_object THEN NULL;"
            types.append(f"DO $$ BEGIN CREATE TYPE {{schema}}.{rest} {unless_there} END $$")
        else:
            routines.append(f"CREATE OR REPLACE {kind} {{schema}}.{rest}")
    return types + routines


def on_postgresql(forward: Sequence[str], backward: Sequence[str] = ()) -> migrations.RunPython:
    """A migration step that other databases skip. `{schema}` stands for djbus's schema."""

    def step(statements: Sequence[str]) -> Any:
        return lambda apps, editor: _execute(editor.connection, statements)

    return migrations.RunPython(step(forward), step(backward), hints={"model_name": "job"})


def add_routines(*names: str) -> migrations.RunPython:
    drops = [
        f"DROP {kind} IF EXISTS {{schema}}.djbus_{name}"
        for kind in ("ROUTINE", "TYPE")
        for name in names
    ]
    return on_postgresql(_creations(names), drops)


def install_all_routines(connection: BaseDatabaseWrapper) -> None:
    """For test databases that are built with migrations turned off."""
    _execute(connection, _creations(_files()))
