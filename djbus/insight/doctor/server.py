"""Whether the database answers, is new enough, and can be written to."""

from collections.abc import Iterator
from contextlib import closing

import psycopg

from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.insight.base.wording import Name, say
from djbus.insight.doctor.findings import Finding

OLDEST = 15
_FACTS = """
    SELECT current_setting('server_version_num')::int, current_database()::text,
        current_setting('transaction_read_only')::bool,
        ARRAY(
            SELECT name FROM unnest(ARRAY['autovacuum', 'track_counts']) name
            WHERE NOT current_setting(name)::bool
        )
"""


def examine() -> Iterator[Finding]:
    connection = Caller().connection
    alias = Name(connection.alias)
    if connection.vendor != "postgresql":
        pattern = _("The database %(alias)s is %(kind)s, and djbus needs PostgreSQL.")
        remedy = say(_("Name a PostgreSQL alias in %(key)s."), key=Name('DJBUS["DATABASE"]'))
        phrase = say(pattern, alias=alias, kind=connection.display_name)
        yield Finding("problem", "not_postgresql", phrase, remedy)
        return
    try:
        # Django's connection would wait minutes for a silent server.
        with closing(Session("doctor", "")) as session:
            [[(number, name, is_read_only, turned_off)]] = session.execute(_FACTS)
    except psycopg.Error as error:
        pattern = _("The database %(alias)s cannot be reached: %(cause)s")
        phrase = say(pattern, alias=alias, cause=" ".join(str(error).split()))
        remedy = say(_("See that the server is up, and check its entry in DATABASES."))
        yield Finding("problem", "unreachable", phrase, remedy)
        return

    major, minor = divmod(number, 10_000)
    pattern = _("%(alias)s is the database %(name)s, on PostgreSQL %(version)s.")
    phrase = say(pattern, alias=alias, name=Name(name), version=f"{major}.{minor}")
    if major < OLDEST:
        remedy = say(_("Upgrade it to %(oldest)s or newer."), oldest=OLDEST)
        yield Finding("problem", "old_server", phrase, remedy)
    else:
        yield Finding("ok", "database", phrase)
    if is_read_only:
        pattern = _("Point the alias at the primary, with %(setting)s off.")
        remedy = say(pattern, setting=Name("default_transaction_read_only"))
        yield Finding("problem", "read_only", say(_("It takes no writes.")), remedy)
    for setting in turned_off:
        phrase = say(_("%(setting)s is off, so dead rows pile up."), setting=Name(setting))
        remedy = say(_("Turn it on in the server's configuration."))
        yield Finding("problem", "no_autovacuum", phrase, remedy)
