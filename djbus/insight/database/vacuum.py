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
from djbus.insight.database import xmin_holders
from djbus.insight.database.xmin_holders import Holder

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
    return [one for one in xmin_holders.holders(snapshot) if one.seconds >= HELD_SECONDS.warning]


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
        held = held._replace(
            level=HELD_SECONDS.level(holder.seconds),
            value=duration(holder.seconds),
            meaning=holder.sentence() + holder.remedy(),
        )
    return [dead, held]
