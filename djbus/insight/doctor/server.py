"""The database server: whether it answers, its notifications, connections, clock and vacuum."""

import time
from collections.abc import Iterator
from contextlib import closing

import psycopg

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.db.listener import ECHO_PATIENCE, notifications_arrive
from djbus.db.session import Session
from djbus.insight.base.wording import Name, duration, number, say, size
from djbus.insight.database import indexes, vacuum
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts

OLDEST = 15
_FACTS = """
    SELECT current_setting('server_version_num')::int, current_database()::text,
        current_setting('transaction_read_only')::bool,
        ARRAY(
            SELECT name FROM unnest(ARRAY['autovacuum', 'track_counts']) name
            WHERE NOT current_setting(name)::bool
        )
"""
# Each connection limit, with the sessions that count towards it. This needs no privilege.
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
MOST_SKEW = 1.0


def database() -> Iterator[Finding]:
    """Check that the database answers, is new enough, and can be written to."""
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
            [[(version, name, is_read_only, turned_off)]] = session.execute(_FACTS)
    except psycopg.Error as error:
        pattern = _("The database %(alias)s cannot be reached: %(cause)s")
        phrase = say(pattern, alias=alias, cause=" ".join(str(error).split()))
        remedy = say(_("See that the server is up, and check its entry in DATABASES."))
        yield Finding("problem", "unreachable", phrase, remedy)
        return

    major, minor = divmod(version, 10_000)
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


def listening() -> Iterator[Finding]:
    """Send a notification as an enqueue would, and listen for it as a supervisor would."""
    settings, key = conf.current(), Name('DJBUS["LISTEN"]')
    polling = say(_("Idle workers look for jobs every %(time)s."), time=duration(settings.poll))
    if settings.listen_alias is None:
        yield Finding("note", "listen_off", say(_("%(key)s is off."), key=key) + polling)
        return
    alias = Name(settings.listen_alias)
    try:
        with closing(Session("doctor", "", settings.listen_alias)) as listener:
            if notifications_arrive(listener):
                phrase = say(_("A notification was sent, and heard on %(alias)s."), alias=alias)
                yield Finding("ok", "listen", phrase)
                return
        pattern = _("A notification was sent, and not heard on %(alias)s within %(time)s.")
        phrase = say(pattern, alias=alias, time=duration(ECHO_PATIENCE))
    except psycopg.Error as error:
        pattern = _("Listening on %(alias)s failed (%(cause)s).")
        phrase = say(pattern, alias=alias, cause=" ".join(str(error).split()))
    remedy = _(
        "Set %(key)s to an alias that goes straight to the same database, past any pooler, "
        "or to False."
    )
    yield Finding("warning", "no_notifications", phrase + polling, say(remedy, key=key))


def connections() -> Iterator[Finding]:
    """Compare the connections that a host may open with those that the server has left."""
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


def _skew(session: Session) -> float:
    """Measure the difference between the clocks, less what the round trip can explain."""
    before = time.time()
    [[(theirs,)]] = session.execute("SELECT date_part('epoch', clock_timestamp())")
    return float(min(max(theirs, before), time.time()) - theirs)


def clock() -> Iterator[Finding]:
    """Compare this host's clock with the database's, which is the one that djbus goes by."""
    with closing(Session("doctor", "")) as session:
        skew = max((_skew(session) for _reading in range(3)), key=abs)
    if abs(skew) < MOST_SKEW:
        pattern = _("This host's clock is within %(time)s of the database's.")
        yield Finding("ok", "clock", say(pattern, time=duration(MOST_SKEW)))
        return
    pattern = (
        _("This host's clock is %(time)s ahead of the database's.")
        if skew > 0
        else _("This host's clock is %(time)s behind the database's.")
    )
    effect = _(
        "A %(option)s that is worked out here is off by that much; leases and delays are not."
    )
    phrase = say(pattern, time=duration(abs(skew))) + say(effect, option=Name("run_after"))
    yield Finding("warning", "clock_skew", phrase, say(_("Keep both clocks set with NTP.")))


def dead_tuples() -> Iterator[Finding]:
    with snapshot_with_timeouts() as snapshot:
        tables = vacuum.tables(snapshot)
    for table in tables:
        remedy = None if table.level == "ok" else table.remedy()
        yield Finding(table.level, "dead_tuples", table.sentence(), remedy)
    if not tables:
        yield Finding("ok", "dead_tuples", vacuum.all_clear())


def bloat() -> Iterator[Finding]:
    with snapshot_with_timeouts() as snapshot:
        found = indexes.bloated(snapshot, indexes.read(snapshot))
    remedy = say(_("Run %(command)s. Workers go on."), command=Name("manage.py bus reindex"))
    for index, needed in found:
        pattern = _("The index %(name)s takes %(size)s, and needs about %(needed)s.")
        phrase = say(pattern, name=Name(index.name), size=size(index.size), needed=size(needed))
        yield Finding("warning", "bloated_index", phrase, remedy)
    if not found:
        yield Finding("ok", "bloat", say(_("No index is bloated.")))


def vacuum_holders() -> Iterator[Finding]:
    with snapshot_with_timeouts() as snapshot:
        holders = vacuum.long_holders(snapshot)
    for holder in holders:
        level = vacuum.HELD_SECONDS.level(holder.seconds)
        yield Finding(level, f"held_by_{holder.kind}", holder.sentence(), holder.remedy())
    if not holders:
        yield Finding("ok", "vacuum", vacuum.none_held())
