"""What the database role may do to djbus's tables, and what it cannot see."""

from collections.abc import Iterator

from django.utils.translation import gettext as _

from djbus.db.caller import Caller
from djbus.insight.doctor.findings import Finding, looking
from djbus.insight.wording import Name, listed, say

_ROLE = """
    WITH tables AS (
        SELECT oid, relname::text, relowner FROM pg_class
        WHERE relname LIKE 'djbus\\_%%' AND relkind = 'r' AND relnamespace = %s::regnamespace
    )
    SELECT quote_ident(current_user), pg_has_role('pg_read_all_stats', 'USAGE'),
        (SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM tables),
        ARRAY(
            SELECT DISTINCT relname FROM tables, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) verb
            WHERE NOT has_table_privilege(oid, verb) ORDER BY relname
        )
"""


def examine() -> Iterator[Finding]:
    schema = Caller().schema()
    with looking() as snapshot:
        [(name, sees_all, owns, barred)] = snapshot.rows(_ROLE, [schema])
    role = Name(name)
    if barred:
        names = listed([*map(Name, barred[:3])], more=len(barred) > 3)
        phrase = say(_("%(role)s cannot read and write %(names)s."), role=role, names=names)
        grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {name}"
        remedy = say(_("As their owner, grant it those rights, as with %(sql)s."), sql=Name(grant))
        yield Finding("problem", "no_privilege", phrase, remedy)
    else:
        phrase = say(_("%(role)s can read and write djbus's tables."), role=role)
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
