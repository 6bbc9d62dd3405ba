"""The connections that a host may open, against those that the server has left."""

from collections.abc import Iterator
from contextlib import closing

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.db.session import Session
from djbus.insight.base.wording import Name, number, say
from djbus.insight.doctor.findings import Finding

# Each limit with what counts towards it. Every role can see which database and role a session has.
_LIMITS = """
    WITH sessions AS (
        SELECT datname, usename FROM pg_stat_activity
        WHERE datid IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid()
    )
    SELECT 'max_connections', current_setting('max_connections')::int
            - current_setting('superuser_reserved_connections')::int
            - coalesce(current_setting('reserved_connections', true)::int, 0),
        (SELECT count(*) FROM sessions)
    UNION ALL
    SELECT format('ROLE %%I CONNECTION LIMIT', rolname), rolconnlimit,
        (SELECT count(*) FROM sessions WHERE usename = session_user)
    FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper
    UNION ALL
    SELECT format('DATABASE %%I CONNECTION LIMIT', datname), datconnlimit,
        (SELECT count(*) FROM sessions WHERE datname = current_database())
    FROM pg_database WHERE datname = current_database() AND datconnlimit >= 0
"""


def examine() -> Iterator[Finding]:
    settings = conf.current()
    host = 2 + bool(settings.listen_alias) + len(settings.outboxes)
    host += sum(group.connections for group in settings.workers)
    with closing(Session("doctor", "")) as session:
        [limits] = session.execute(_LIMITS)
        is_pooled = session.is_pooled()
    name, most, used = min(limits, key=lambda limit: limit[1] - limit[2])
    phrase = say(
        _("%(limit)s leaves %(most)s connections, with %(used)s in use. A runbus may open %(n)s."),
        limit=Name(name),
        most=number(most),
        used=number(used),
        n=number(host),
    )
    remedy = say(_("Raise the limit, run fewer processes or threads, or connect through a pooler."))
    if is_pooled:
        pooled = say(_("They go through a pooler, whose own limits cannot be seen from here."))
        yield Finding("note", "pooled", phrase + pooled)
    elif host > most:
        yield Finding("problem", "too_few_connections", phrase, remedy)
    elif host > most - used:
        tight = say(_("One more, as in a rolling deploy, would not fit."))
        yield Finding("warning", "few_connections", phrase + tight, remedy)
    else:
        yield Finding("ok", "connections", phrase)
