"""This code's set of SQL routines: the files under every `routines/` folder, and their names.

A file calls the others plainly, as in `djbus_claim(...)`. In the database each name ends in a
digest of the whole set, as in `djbus_claim_1a2b3c4d`. So an edit to any file makes a new set, which
is installed beside the one that the previous release still calls.

A file may use these placeholders:

    {schema}        The schema of djbus's tables.
    {pinned}        Settings that fix the search path and make the planner use the indexes.
    {set}           The digest.
    {carried}       The columns that a job keeps as it moves from one table to another.
    {job_columns}   Every column of the live table.

The last two take the name of a row, as in `{j.carried}`. A call of `clock_timestamp()` or
`statement_timestamp()` is made to give way to a test's clock: see `time_travel.py`.
"""

import hashlib
import re
from functools import cache, lru_cache
from pathlib import Path

from django.apps import apps

from djbus.exceptions import NotConfigured

# Every set has this routine, so it shows which sets a database holds.
LANDMARK = "claim"
# The setting that holds the time of a test whose clock is not the real one.
TEST_CLOCK = "djbus.test_clock"

# The live table swings between empty and huge, so its statistics mislead the planner.
_PINNED = """SET search_path = {schema} SET plan_cache_mode = force_generic_plan SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off"""
# Some move gives each of these columns a new value, so every move spells them out.
_REWRITTEN = {
    "run_at", "started_at", "attempts", "redrives", "queue", "payload", "labels", "limits",
    "process", "on_failure",
}  # fmt: skip
_COLUMN_LIST = re.compile(r"\{(\w+\.)?(carried|job_columns)\}")
_PLPGSQL_BODY = re.compile(r"LANGUAGE plpgsql\b[^$]*\$\$")
_CLOCK = re.compile(r"\b(?:clock_timestamp|statement_timestamp|now)\(\)", re.IGNORECASE)
_NAME = re.compile(r"\bdjbus_(\w+)")


@cache
def digest() -> str:
    text = "".join(map(_expand, _sources().values()))
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@cache
def name(routine: str) -> str:
    """The routine's name in the database: `name("claim")` is like "djbus_claim_1a2b3c4d"."""
    return f"djbus_{routine}_{digest()}"


@lru_cache(maxsize=512)
def bind(sql: str) -> str:
    """The same SQL, calling the routines of this set."""
    return _NAME.sub(lambda found: name(found[1]) if found[1] in _sources() else found[0], sql)


def definitions(schema: str) -> dict[str, str]:
    """The CREATE statement of each routine and type, by its name in the database."""
    return {
        name(routine): bind(_expand(source)).replace("{set}", digest()).replace("{schema}", schema)
        for routine, source in _sources().items()
    }


def with_test_clock(sql: str) -> str:
    """The same SQL, taking the time from `TEST_CLOCK` whenever that is set."""
    test_time = f"nullif(current_setting('{TEST_CLOCK}', true), '')::timestamptz"
    return _CLOCK.sub(rf"coalesce({test_time}, \g<0>)", sql)


def _expand(source: str) -> str:
    """Fill in all that is the same in every database. The digest is taken of the result."""
    source = _COLUMN_LIST.sub(
        lambda found: ", ".join((found[1] or "") + column for column in _columns()[found[2]]),
        source,
    )
    # A column that a later release adds may be named like a variable, which would be an error.
    source = _PLPGSQL_BODY.sub(r"\g<0> #variable_conflict use_variable", source)
    return with_test_clock(source).replace("{pinned}", _PINNED)


def _columns() -> dict[str, list[str]]:
    if not apps.is_installed("djbus"):
        raise NotConfigured('Add "djbus" to INSTALLED_APPS, and run `manage.py migrate`.')
    # This module is imported before Django can load models.
    from djbus.models.jobs import Job, JobRecord

    return {
        "carried": [field.name for field in JobRecord._meta.fields if field.name not in _REWRITTEN],
        "job_columns": [field.name for field in Job._meta.fields],
    }


@cache
def _sources() -> dict[str, str]:
    files = Path(__file__).parents[1].glob("*/routines/**/*.sql")
    return dict(sorted((file.stem, file.read_text("utf-8")) for file in files))
