"""Whether vacuum keeps djbus's tables clear: dead tuples, and snapshots that are held.

A fast drain leaves the live table nearly all dead until autovacuum's next round, which is no
fault. So dead tuples count only where vacuum cannot take them, or has not come for them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from djbus.conf.language import gettext as _
from djbus.insight.base.reasons import Reason, finding
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import Name, Phrase, duration, number, say

Level = Literal["ok", "warning", "problem"]


class Thresholds(NamedTuple):
    warning: float
    problem: float

    def level(self, value: float) -> Level:
        return "problem" if value >= self.problem else "warning" if value >= self.warning else "ok"


DEAD_PERCENT = Thresholds(10, 20)
HELD_SECONDS = Thresholds(60, 300)
# The live table gathers this many dead tuples before autovacuum is due at all.
DEAD_FLOOR = 10_000
_TABLES = """
    SELECT c.relname, c.oid::regclass::text, pg_stat_get_dead_tuples(c.oid),
        pg_stat_get_live_tuples(c.oid),
        current_setting('autovacuum')::bool AND coalesce((
            SELECT option_value::bool FROM pg_options_to_table(c.reloptions)
            WHERE option_name = 'autovacuum_enabled'
        ), true),
        (
            SELECT date_part('epoch', clock_timestamp() - d.since) FROM djbus_vacuumdebt d
            WHERE d.name = c.relname::text AND d.since < clock_timestamp() - greatest(
                interval '5 min', 3 * current_setting('autovacuum_naptime')::interval
            ) AND d.since > greatest(
                pg_stat_get_last_vacuum_time(c.oid), pg_stat_get_last_autovacuum_time(c.oid),
                'epoch'
            ) AND NOT EXISTS (
                SELECT FROM pg_locks l JOIN pg_stat_progress_vacuum v USING (pid)
                WHERE l.relation = c.oid AND v.datname = current_database()
            )
        )
    FROM pg_class c
    WHERE c.relname LIKE 'djbus\\_%%' AND c.relkind = 'r'
        AND c.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'djbus_job'::regclass)
        AND pg_stat_get_dead_tuples(c.oid) > %s
"""
# A slot or a standby has no start time, and that of another role's session is hidden. Their age
# comes from the queue depths that the scheduler stores each minute: a holder is older than every
# such row that has a later transaction id. The same rows show when an old transaction has moved on
# to a new snapshot, and so is not to blame.
_HOLDERS = """
    WITH holders (kind, name, role, application, state, began, lag) AS (
        SELECT CASE WHEN a.datid IS NULL THEN 'standby' ELSE 'session' END, a.pid::text,
            a.usename::text, a.application_name, a.state,
            CASE WHEN a.datid IS NOT NULL THEN a.xact_start END,
            greatest(age(a.backend_xmin), age(a.backend_xid))
        FROM pg_stat_activity a
        WHERE a.pid <> pg_backend_pid() AND a.leader_pid IS NULL
            AND (a.backend_xmin IS NOT NULL OR a.backend_xid IS NOT NULL)
            AND CASE WHEN a.datid IS NULL THEN a.pid IN (SELECT pid FROM pg_stat_replication)
                ELSE a.datname = current_database()
                    AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) END
        UNION ALL
        SELECT 'prepared', gid, owner::text, '', NULL, prepared, age(transaction)
        FROM pg_prepared_xacts WHERE database = current_database()
        UNION ALL
        SELECT 'slot', slot_name::text, NULL, '', CASE WHEN active THEN 'active' END,
            NULL, age(xmin)
        FROM pg_replication_slots WHERE xmin IS NOT NULL
    ), marks AS MATERIALIZED (
        SELECT m.start, m.lag
        FROM unnest(%s::int[]) back (minutes), LATERAL (
            SELECT s.start, age(s.xmin) AS lag FROM djbus_series s
            WHERE s.span = 60 AND s.kind = 'depth' AND s.bucket = 0
                AND s.start
                    = date_bin('1 min', %s::timestamptz - back.minutes * interval '1 min', 'epoch')
            OFFSET 0
        ) m
    )
    SELECT kind, name, coalesce(role, ''), coalesce(application, ''), coalesce(state, ''), lag,
        began IS NOT NULL, greatest(0, date_part('epoch', clock_timestamp() - CASE
            WHEN began IS NULL
            THEN (SELECT min(m.start) + interval '1 min' FROM marks m WHERE m.lag < h.lag)
            ELSE greatest(began, (SELECT max(m.start) FROM marks m WHERE m.lag > h.lag))
        END)) AS held
    FROM holders h ORDER BY held DESC, lag DESC LIMIT 5
"""
_MINUTES_BACK = [*range(16), 20, 30, 45, 60, 90, 120, 240, 480, 720, 1440, 2870]


@dataclass(frozen=True)
class Holder:
    kind: Literal["session", "prepared", "slot", "standby"]
    # A process id, or the name of a prepared transaction or a slot.
    name: str
    role: str
    application: str
    state: str
    # The number of transactions that have begun since its snapshot.
    transactions: int
    # Whether its start time is known. Otherwise `seconds` is a lower bound.
    is_timed: bool
    seconds: float

    def sentence(self) -> Phrase:
        who = {
            "session": _("Session %(name)s of %(role)s") if self.role else _("Process %(name)s"),
            "prepared": _("The prepared transaction %(name)s of %(role)s"),
            "slot": _("The replication slot %(name)s"),
            "standby": _("The standby that process %(name)s feeds"),
        }[self.kind]
        name = self.name if self.kind in ("session", "standby") else Name(self.name)
        subject = say(who, name=name, role=Name(self.role))
        if details := ", ".join(filter(None, (self.application, self.state))):
            subject = say("%(who)s (%(details)s)", who=subject, details=details)
        pattern = (
            _("%(who)s has held back vacuum for %(time)s.")
            if self.is_timed
            else _("%(who)s has held back vacuum for at least %(time)s.")
        )
        return say(pattern, who=subject, time=duration(self.seconds))

    def remedy(self) -> Phrase:
        literal = "'" + self.name.replace("'", "''") + "'"
        if self.kind == "session":
            pattern = _("Let its transaction end, or end it with %(sql)s.")
            return say(pattern, sql=Name(f"SELECT pg_terminate_backend({self.name})"))
        if self.kind == "prepared":
            pattern = _("Have its transaction manager finish it, or run %(sql)s.")
            return say(pattern, sql=Name(f"ROLLBACK PREPARED {literal}"))
        if self.kind == "slot" and not self.state:
            pattern = _("Start its standby again, or if that is gone, run %(sql)s.")
            return say(pattern, sql=Name(f"SELECT pg_drop_replication_slot({literal})"))
        pattern = _("End the long query on the standby, or turn off %(setting)s there.")
        return say(pattern, setting=Name("hot_standby_feedback"))


@remembered
def holders(snapshot: Snapshot) -> list[Holder]:
    """List the five that have held back vacuum for longest, by keeping an old snapshot.

    Sessions and prepared transactions count only in this database; slots and standbys hold back
    the whole server.
    """
    # In the caller's own transaction, PostgreSQL would repeat the statistics that it gave first.
    snapshot.rows("SELECT pg_stat_clear_snapshot()")
    return [Holder(*row) for row in snapshot.rows(_HOLDERS, [_MINUTES_BACK, snapshot.now])]


@dataclass(frozen=True)
class Table:
    # Whether an old snapshot has held back vacuum for long.
    is_held: bool
    name: str
    sql_name: str
    dead: int
    live: int
    has_autovacuum: bool
    # Seconds for which autovacuum has been due, or None if it is not late.
    overdue: float | None

    @property
    def percent(self) -> float:
        return 100 * self.dead / (self.dead + self.live)

    @property
    def level(self) -> Level:
        is_left = self.is_held or self.overdue or not self.has_autovacuum
        return DEAD_PERCENT.level(self.percent) if is_left else "ok"

    def sentence(self) -> Phrase:
        phrase = say(
            _("%(table)s has %(n)s dead tuples, %(percent)s%% of its rows."),
            table=Name(self.name),
            n=number(self.dead),
            percent=number(int(self.percent)),
        )
        if not self.has_autovacuum:
            return phrase + say(_("Autovacuum is off for it."))
        if self.is_held:
            return phrase + say(_("Vacuum is held back, and cannot remove them."))
        if self.overdue:
            pattern = _("Autovacuum has been due for %(time)s.")
            return phrase + say(pattern, time=duration(self.overdue))
        return phrase + say(_("That is usual between rounds of autovacuum."))

    def remedy(self) -> Phrase:
        if not self.has_autovacuum:
            pattern = _("Run %(sql)s, and turn autovacuum on for the server and the table.")
        elif self.is_held:
            pattern = _("End what holds it back. Autovacuum then clears them, as does %(sql)s.")
        else:
            pattern = _("Run %(sql)s. If other tables keep autovacuum busy, raise %(setting)s.")
        sql = Name(f"VACUUM {self.sql_name}")
        return say(pattern, sql=sql, setting=Name("autovacuum_max_workers"))


class Sign(NamedTuple):
    """One line of the overview's database panel."""

    title: str
    level: Level
    value: str
    meaning: Phrase
    thresholds: Phrase


def long_holders(snapshot: Snapshot) -> list[Holder]:
    return [one for one in holders(snapshot) if one.seconds >= HELD_SECONDS.warning]


@remembered
def tables(snapshot: Snapshot) -> list[Table]:
    """List the tables with more than `DEAD_FLOOR` dead tuples, the worst first."""
    is_held = bool(long_holders(snapshot))
    found = [Table(is_held, *row) for row in snapshot.rows(_TABLES, [DEAD_FLOOR])]
    return sorted(found, key=lambda one: (one.level == "ok", -one.percent))


def all_clear() -> Phrase:
    return say(_("No table has more than %(n)s dead tuples."), n=number(DEAD_FLOOR))


def none_held() -> Phrase:
    pattern = _("Nothing has held back vacuum for %(n)s s.")
    return say(pattern, n=number(HELD_SECONDS.warning))


def reasons(snapshot: Snapshot) -> Iterator[Reason]:
    """Give reasons for the health verdict. A warning is not enough for one."""
    for holder in long_holders(snapshot)[:1]:
        if HELD_SECONDS.level(holder.seconds) == "problem":
            facts = {"kind": holder.kind, "name": holder.name, "seconds": holder.seconds}
            yield finding("degraded", "vacuum_held", holder.sentence() + holder.remedy(), **facts)
    for table in tables(snapshot)[:1]:
        if table.level == "problem":
            facts = {"table": table.name, "dead": table.dead, "percent": table.percent}
            yield finding("degraded", "dead_tuples", table.sentence() + table.remedy(), **facts)


def signs(snapshot: Snapshot) -> list[Sign]:
    shares = say(
        _("Warning at %(warning)s%%, problem at %(problem)s%%, if vacuum is held, off or late."),
        **{name: number(value) for name, value in DEAD_PERCENT._asdict().items()},
    )
    dead = Sign(_("Dead tuples"), "ok", _("Few"), all_clear(), shares)
    for table in tables(snapshot)[:1]:
        meaning = table.sentence() + (None if table.level == "ok" else table.remedy())
        dead = dead._replace(level=table.level, value=f"{int(table.percent)}%", meaning=meaning)

    times = say(
        _("Warning at %(warning)s s, problem at %(problem)s s."),
        **{name: number(value) for name, value in HELD_SECONDS._asdict().items()},
    )
    held = Sign(_("Held snapshot"), "ok", _("None"), none_held(), times)
    for holder in long_holders(snapshot)[:1]:
        level, meaning = HELD_SECONDS.level(holder.seconds), holder.sentence() + holder.remedy()
        held = held._replace(level=level, value=duration(holder.seconds), meaning=meaning)
    return [dead, held]
