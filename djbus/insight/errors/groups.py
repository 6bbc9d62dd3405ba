"""Dead jobs in groups of one task, one class of error and one message, its numbers set aside."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b

from django.db.models import BigIntegerField, F, Func, Q
from django.db.models.functions import Coalesce
from django.db.models.lookups import In
from django.utils.crypto import salted_hmac

from djbus.db import routines
from djbus.insight.base.snapshot import Snapshot
from djbus.models import DeadJob

# A job that died under release 0.1.0 has no fingerprint until a scheduler gives it one. Making one
# is slow, so messages that differ only in their digits are first put together.
_GROUPS = """
    SELECT task, error_class, coalesce(fingerprint, djbus_message_fingerprint(text)), queue, jobs,
        newest, died_at
    FROM (
        SELECT task, error_class, queue, fingerprint, count(*) AS jobs, max(id) AS newest,
            max(finished_at) AS died_at,
            CASE WHEN fingerprint IS NULL
                THEN translate(left(message, 500), '123456789', '000000000') END AS text
        FROM ({dead}) dead GROUP BY task, error_class, queue, fingerprint, text
    ) alike
"""
_COLUMNS = ("id", "task", "error_class", "queue", "fingerprint", "message", "finished_at")


@dataclass
class Group:
    task: str
    error_class: str
    # It is never shown, as guesses at the message could be tried against it. Show `key`.
    fingerprint: int
    # The id of its newest job, and when a job of it last died.
    newest: int
    died_at: datetime
    queues: Counter[str] = field(default_factory=Counter)

    @property
    def jobs(self) -> int:
        return self.queues.total()

    @property
    def key(self) -> str:
        """A lasting name that tells nothing of the message. The filter "problem" takes it."""
        text = f"{self.task} {self.error_class} {self.fingerprint}".encode()
        return blake2b(text, digest_size=6, key=_signing_key()).hexdigest()

    def where(self) -> Q:
        return Q(task=self.task, error_class=self.error_class) & having([self.fingerprint])


@lru_cache(maxsize=1)
def _signing_key() -> bytes:
    return salted_hmac("djbus.problem", "", algorithm="sha256").digest()


def of_dead_jobs(snapshot: Snapshot, where: Q | None = None) -> list[Group]:
    """Group the dead jobs, or those that match `where`. The largest group comes first."""
    dead = DeadJob.objects.filter(where or Q()).values(*_COLUMNS)
    sql, arguments = dead.query.get_compiler(dead.db, elide_empty=False).as_sql()
    # A filter by message asks for the same groups as the page that it filters.
    if (rows := snapshot.memo.get(asked := (sql, repr(arguments)))) is None:
        with snapshot.planner_free():
            # The planner expects a text to match few jobs, and would sort all that do.
            snapshot.rows("SET LOCAL enable_sort = off")
            rows = snapshot.memo[asked] = snapshot.rows(_GROUPS.format(dead=sql), arguments)
    found: dict[tuple[str, str, int], Group] = {}
    for task, error, fingerprint, queue, jobs, newest, died_at in rows:
        key = (task, error, fingerprint)
        group = found.get(key) or found.setdefault(key, Group(*key, newest, died_at))
        group.queues[queue] += jobs
        group.newest, group.died_at = max(group.newest, newest), max(group.died_at, died_at)
    return sorted(found.values(), key=lambda one: (-one.jobs, one.task, one.error_class))


def having(fingerprints: list[int]) -> Q:
    """Match the dead jobs whose message has one of these fingerprints."""
    function = routines.name("message_fingerprint")
    made = Func(F("message"), function=function, output_field=BigIntegerField())
    return Q(In(Coalesce("fingerprint", made), fingerprints))
