"""djbus's migrations that this code has and the database lacks, and the reverse."""

from collections.abc import Iterator

from django.db.migrations.loader import MigrationLoader

from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.exceptions import NotMigrated
from djbus.insight.base.wording import Name, listed, say
from djbus.insight.doctor.findings import Finding
from djbus.store.schema import routine_sets


def examine() -> Iterator[Finding]:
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
