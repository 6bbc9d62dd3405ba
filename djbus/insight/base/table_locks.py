"""Other sessions' locks on djbus's tables. Only catalogues are read, so no lock is waited for."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.db import OperationalError

from djbus.conf.language import gettext as _
from djbus.db import Rows
from djbus.db.locked_tables import KEEPS_OUT_WRITES
from djbus.exceptions import BusError
from djbus.insight.base.wording import Name, Phrase, duration, listed, say

# A read waits for a lock for this many seconds, and the verdict ignores a younger transaction.
PATIENCE = 1.0
# The arguments of a `Transaction`, from the row `a` of `pg_stat_activity`.
TRANSACTION = """a.pid, coalesce(a.application_name, ''), coalesce(a.state, ''),
    date_part('epoch', clock_timestamp() - a.xact_start)"""
_MOST_NAMED = 3
_LOCKS = f"""
    SELECT array_agg(DISTINCT c.relname::text), CASE WHEN NOT bool_and(l.granted)
        THEN pg_blocking_pids(a.pid) END, {TRANSACTION}
    FROM pg_locks l JOIN pg_class c ON c.oid = l.relation LEFT JOIN pg_stat_activity a USING (pid)
    WHERE {KEEPS_OUT_WRITES} AND c.relnamespace = %s::regnamespace
    GROUP BY a.pid, a.application_name, a.state, a.xact_start
    ORDER BY bool_and(l.granted) DESC, a.xact_start LIMIT {_MOST_NAMED}
"""


class Transaction(NamedTuple):
    # A prepared transaction has no session.
    pid: int | None
    application: str
    # PostgreSQL hides the state and the age of another role's transaction.
    state: str
    seconds: float | None

    @property
    def has_lasted(self) -> bool:
        return self.seconds is None or self.seconds >= PATIENCE

    def subject(self) -> Phrase:
        if self.pid is None:
            return say(_("A prepared transaction"))
        details = [one for one in (self.application, self.state) if one]
        if self.seconds is not None:
            details.append(_("open for %(time)s") % {"time": duration(self.seconds)})
        who = say(_("The transaction of session %(pid)s"), pid=self.pid)
        return say("%(who)s (%(details)s)", who=who, details=", ".join(details)) if details else who

    def remedy(self) -> Phrase | None:
        if self.pid is None:
            return None
        pattern = _("Let its transaction end, or end it with %(sql)s.")
        return say(pattern, sql=Name(f"SELECT pg_terminate_backend({self.pid})"))

    def facts(self) -> dict[str, Any]:
        return {"pid": self.pid, "open_for": self.seconds}


class TableLock(NamedTuple):
    tables: Sequence[str]
    # The sessions that it waits for, if it has yet to get the lock.
    behind: Sequence[int] | None
    holder: Transaction

    def sentence(self) -> Phrase:
        named = [Name(table) for table in self.tables[:_MOST_NAMED]]
        tables = listed(named, more=len(self.tables) > _MOST_NAMED)
        if self.behind:
            pattern = _("%(who)s waits behind session %(pid)s to lock %(tables)s, and blocks it.")
            return say(pattern, who=self.holder.subject(), pid=self.behind[0], tables=tables)
        return say(_("%(who)s has locked %(tables)s."), who=self.holder.subject(), tables=tables)


class TableLocked(BusError, OperationalError):
    """A read has given up waiting for a lock. The message names it."""


def read(rows: Callable[..., Rows], schema: str) -> list[TableLock]:
    # In the caller's own transaction, PostgreSQL would repeat the statistics that it gave first.
    rows("SELECT pg_stat_clear_snapshot()")
    found = rows(_LOCKS, [schema])
    return [TableLock(tables, behind, Transaction(*holder)) for tables, behind, *holder in found]


def unreadable(locks: Sequence[TableLock]) -> Phrase:
    phrase = say(_("djbus's tables cannot be read while one is locked."))
    return phrase + locks[0].sentence() + locks[0].holder.remedy() if locks else phrase
