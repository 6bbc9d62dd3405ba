"""What the database role may do to djbus's tables, and what it cannot see."""

import re
from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.db import routines
from djbus.db.caller import Caller
from djbus.insight.base.wording import Name, listed, say
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts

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


def _sequences(schema: str) -> list[str]:
    return re.findall(r"nextval\('(\w+)'\)", "".join(routines.definitions(schema).values()))


def examine() -> Iterator[Finding]:
    schema = Caller().schema()
    with snapshot_with_timeouts() as snapshot:
        [(name, sees_all, owns)] = snapshot.rows(_ROLE, [schema])
        barred = snapshot.rows(_BARRED, {"schema": schema, "sequences": _sequences(schema)})
    role = Name(name)
    for rights, objects in barred:
        names = listed([*map(Name, objects[:3])], more=len(objects) > 3)
        phrase = say(_("%(role)s lacks rights to %(names)s."), role=role, names=names)
        grant = Name(f"GRANT {rights} IN SCHEMA {schema} TO {name}")
        remedy = say(_("As their owner, grant those, as with %(sql)s."), sql=grant)
        yield Finding("problem", "no_privilege", phrase, remedy)
    if not barred:
        phrase = say(_("%(role)s can use djbus's tables, sequences and routines."), role=role)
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
