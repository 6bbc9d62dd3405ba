"""How djbus is set up: its settings, its migrations, and the rights of its database role."""

import re
from collections.abc import Iterator

from django.core import checks
from django.db.migrations.loader import MigrationLoader

from djbus.conf import reading
from djbus.conf.language import gettext as _
from djbus.db import routines
from djbus.db.caller import Caller
from djbus.exceptions import NotMigrated
from djbus.insight.base.wording import Name, listed, say
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts
from djbus.store.schema import routine_sets

_ROLE = """
    SELECT quote_ident(current_user), pg_has_role('pg_read_all_stats', 'USAGE'),
        bool_and(pg_has_role(relowner, 'USAGE'))
    FROM pg_class
    WHERE relname LIKE 'djbus\\_%%' AND relkind = 'r' AND relnamespace = %s::regnamespace
"""
# An insert needs no right to its table's sequence, but a routine that calls `nextval` does.
_BARRED = """
    SELECT what, array_agg(DISTINCT name ORDER BY name) FROM (
        SELECT 'SELECT, INSERT, UPDATE, DELETE ON ALL TABLES', relname::text
        FROM pg_class, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) verb
        WHERE relname LIKE 'djbus\\_%%' AND relnamespace = %(schema)s::regnamespace
            AND CASE WHEN relkind = 'r' THEN NOT has_table_privilege(oid, verb) END
        UNION ALL SELECT 'USAGE ON ALL SEQUENCES', relname::text FROM pg_class
        WHERE relname = ANY (%(sequences)s) AND relnamespace = %(schema)s::regnamespace
            AND CASE WHEN relkind = 'S' THEN NOT has_sequence_privilege(oid, 'USAGE') END
        UNION ALL SELECT 'EXECUTE ON ALL ROUTINES', proname::text FROM pg_proc
        WHERE proname LIKE 'djbus\\_%%' AND pronamespace = %(schema)s::regnamespace
            AND NOT has_function_privilege(oid, 'EXECUTE')
    ) barred (what, name) GROUP BY what ORDER BY what
"""


def settings() -> Iterator[Finding]:
    """Check `DJBUS`, and run the system checks that djbus adds."""
    mend = say(_("Correct it in the project's settings or code."))
    if faults := reading.of_project()[1]:
        for fault in faults:
            yield Finding("problem", "settings_unreadable", say("%(fault)s", fault=fault), mend)
        return
    messages = [one for one in checks.run_checks(tags=["djbus"]) if not one.is_silenced()]
    for message in messages:
        yield Finding(
            "problem" if message.is_serious() else "warning",
            str(message.id),
            say("%(text)s (%(id)s)", text=message.msg, id=message.id),
            say("%(hint)s", hint=message.hint) if message.hint else mend,
        )
    if not messages:
        yield Finding("ok", "settings", say(_("The settings pass djbus's system checks.")))


def migrations() -> Iterator[Finding]:
    """Name the migrations that this code has and the database lacks, and the reverse."""
    caller = Caller()
    loader = MigrationLoader(caller.connection, ignore_no_migrations=True)
    known = {name for app, name in loader.graph.nodes if app == "djbus"}
    applied = {name for app, name in loader.applied_migrations if app == "djbus"}
    command = Name(caller.migrate_command)
    if pending := sorted(known - applied):
        phrase = say(_("Not applied yet: %(names)s."), names=listed([*map(Name, pending)]))
        yield Finding("problem", "not_migrated", phrase, say(_("Run %(it)s."), it=command))
        return
    try:
        caller.schema()
    except NotMigrated:
        phrase = say(_("The migrations are on record, but djbus's routines cannot be found."))
        remedy = _("Check the alias's search_path and router, or restore the schema from a backup.")
        yield Finding("problem", "not_migrated", phrase, say(remedy))
        return
    unknown = applied - {name for app, name in loader.disk_migrations if app == "djbus"}
    if newer := sorted(name for name in unknown if not routine_sets.is_record(name)):
        pattern = _("The database is ahead of this code, as during a deploy: it has %(names)s.")
        yield Finding("note", "newer_schema", say(pattern, names=listed([*map(Name, newer)])))
    else:
        yield Finding("ok", "migrations", say(_("All of djbus's migrations are applied.")))


def _sequences(schema: str) -> list[str]:
    return re.findall(r"nextval\('(\w+)'\)", "".join(routines.definitions(schema).values()))


def role() -> Iterator[Finding]:
    """Check what the database role may do to djbus's tables, and what it cannot see."""
    schema = Caller().schema()
    with snapshot_with_timeouts() as snapshot:
        [(name, sees_all, owns)] = snapshot.rows(_ROLE, [schema])
        barred = snapshot.rows(_BARRED, {"schema": schema, "sequences": _sequences(schema)})
    who = Name(name)
    for rights, objects in barred:
        names = listed([*map(Name, objects[:3])], more=len(objects) > 3)
        phrase = say(_("%(role)s lacks rights to %(names)s."), role=who, names=names)
        grant = Name(f"GRANT {rights} IN SCHEMA {schema} TO {name}")
        remedy = say(_("As their owner, grant those, as with %(sql)s."), sql=grant)
        yield Finding("problem", "no_privilege", phrase, remedy)
    if not barred:
        phrase = say(_("%(role)s can use djbus's tables, sequences and routines."), role=who)
        yield Finding("ok", "role", phrase)
    if not sees_all:
        unseen = _(
            "It cannot see what other roles' sessions do, or since when. One that holds back "
            "vacuum is still named, but timed only to the minute, and only while a scheduler runs."
        )
        remedy = say(_("To see them: %(sql)s."), sql=Name(f"GRANT pg_read_all_stats TO {name}"))
        yield Finding("note", "cannot_see", say(unseen), remedy)
    if not owns:
        phrase = say(_("It does not own the tables, so it cannot rebuild their indexes."))
        pattern = _("%(command)s prints the commands for their owner.")
        remedy = say(pattern, command=Name("manage.py bus reindex --sql"))
        yield Finding("note", "not_owner", phrase, remedy)
