"""Who holds back vacuum of this database.

Vacuum must leave every row that the oldest snapshot may still see. Sessions and prepared
transactions count only in this database; slots and standbys hold back the whole server.
"""

from dataclasses import dataclass
from typing import Literal

from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import Name, Phrase, duration, say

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
    """List the five that have held back vacuum for longest."""
    # In the caller's own transaction, PostgreSQL would repeat the statistics that it gave first.
    snapshot.rows("SELECT pg_stat_clear_snapshot()")
    return [Holder(*row) for row in snapshot.rows(_HOLDERS, [_MINUTES_BACK, snapshot.now])]
