"""The processes of every `runbus`, and how each is doing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.conf.patterns import QueuePatterns
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import Name, Phrase, duration, number, say
from djbus.insight.processes.restarts import Restarts

_MOST_JOBS_SHOWN = 6
_PROCESSES = """
    SELECT p.id, p.supervisor, p.role, p.host, p.pid, p.revision, p."group",
        ARRAY(SELECT jsonb_array_elements_text(p.queues)), p.threads, p.ready, p.draining,
        p.memory, p.job_rate, p.failure_rate, coalesce(p.progress, '{}')::json,
        date_part('epoch', p.lease), p.started_at,
        date_part('epoch', clock_timestamp() - p.beat_at),
        cardinality(held.ids), held.ids[:least(p.threads, %s)],
        coalesce(p.condition, ''), coalesce(p.setup, '{}')::json, p.attempts, p.wish, p.wished_by,
        p.restarts::json
    FROM djbus_process p, LATERAL (
        -- A chunk takes one thread, so only its first item is counted.
        SELECT coalesce(array_agg(job.id ORDER BY job.claimed_at, job.id), '{}') AS ids FROM (
            SELECT j.id, j.claimed_at, mod(
                row_number() OVER (
                    PARTITION BY j.claimed_at, djbus_item_group(j.limits, j.crashes) ORDER BY j.id
                ) - 1,
                CASE WHEN j.limits ? 'chunk' AND j.crashes < 2 THEN least(
                    (j.limits -> 'chunk_size')::integer, (j.limits -> 'chunk_most')::integer,
                    CASE WHEN j.crashes = 1
                        THEN floor(sqrt((j.limits -> 'chunk_size')::integer))::integer END
                ) ELSE 1 END
            ) AS place FROM djbus_job j WHERE j.state = 'running' AND j.process = p.id
        ) job WHERE job.place = 0
    ) held
    -- A web process reports only while it gets requests, so its silence means nothing.
    WHERE p.role <> 'web' OR p.beat_at + p.lease > clock_timestamp()
"""


@dataclass(frozen=True)
class Member:
    id: str
    supervisor: str | None
    role: str
    host: str
    pid: int
    revision: str
    group: str
    queues: Sequence[str]
    threads: int
    ready: bool
    draining: bool
    memory: int | None
    job_rate: float | None
    failure_rate: float | None
    # A job's id gives its amounts and its note. With " step" added, it gives its running step.
    progress: Mapping[str, Any]
    lease: float
    started_at: datetime
    silent_for: float
    # The jobs that it has claimed, where a chunk counts as one.
    holding: int
    current_jobs: Sequence[int]
    condition: str
    setup: Mapping[str, Any]
    attempts: int | None
    command: str | None
    commanded_by: str | None
    restarts: Restarts | None = None

    @property
    def status(self) -> str:
        if self.silent_for >= self.lease:
            return "silent"
        if self.condition == "stalled":
            return "stalled"
        if self.has_ended or (self.is_in_crash_loop and not self.ready):
            return "crashed"
        if self.draining:
            return "draining"
        if self.condition == "quiet":
            return "quiet"
        return "up" if self.ready else "starting"

    @property
    def has_ended(self) -> bool:
        return self.condition == "crashed"

    @property
    def is_in_crash_loop(self) -> bool:
        is_current = self.silent_for < self.lease and not self.draining
        return bool(self.restarts and self.restarts.is_loop and is_current)

    def restart_story(self) -> Phrase | None:
        """Give the last exit and the restarts in its place, and any next try."""
        if self.restarts is None:
            return None
        outlook = self.restarts.outlook(is_vacant=self.has_ended)
        return self.restarts.history() + (outlook if self.status == "crashed" else None)

    @property
    def busy(self) -> int:
        return min(self.holding, self.threads)

    @property
    def reserved(self) -> int:
        return self.holding - self.busy

    @property
    def standby(self) -> float:
        """The seconds for which a job must have been ready before this worker takes it."""
        return float(self.setup.get("standby", 0))

    @cached_property
    def patterns(self) -> QueuePatterns:
        return QueuePatterns(self.queues)


@dataclass(frozen=True)
class Service:
    """The workers whose queue patterns match one queue."""

    workers: Sequence[Member]

    @property
    def healthy(self) -> list[Member]:
        return [worker for worker in self.workers if worker.status == "up"]

    @property
    def threads(self) -> int:
        return sum(worker.threads for worker in self.healthy)

    @property
    def idle(self) -> int:
        return self.threads - sum(worker.busy for worker in self.healthy)

    @property
    def standby(self) -> float:
        """The seconds for which a job must have been ready before any healthy worker takes it."""
        return min((worker.standby for worker in self.healthy), default=0)

    def after(self, waited: float) -> "Service":
        """The workers that take a job which has been ready for this many seconds."""
        return Service([worker for worker in self.workers if worker.standby <= waited])

    def not_before(self, waited: float) -> "Service":
        """The standby workers for which such a job is still too young."""
        return Service([worker for worker in self.workers if worker.standby > waited])

    def trouble(self) -> Phrase:
        """Say why none of the workers is healthy, and what happens next."""
        statuses = {worker.status for worker in self.workers}
        if crashed := [worker for worker in self.workers if worker.status == "crashed"]:
            return say(_("One has crashed.")) + crashed[0].restart_story()
        if "starting" in statuses:
            return say(_("One is starting; if this lasts, read its log."))
        if "stalled" in statuses:
            return say(_("One has stalled; its supervisor replaces it if that lasts."))
        if "quiet" in statuses:
            return say(_("An operator has made them quiet. Resume one on the Processes page."))
        if "draining" in statuses:
            return say(_("They are shutting down, so it waits for the next runbus."))
        silence = duration(min(worker.silent_for for worker in self.workers))
        return say(_("None has had a heartbeat for %(time)s. Start runbus."), time=silence)


@dataclass(frozen=True)
class Fleet:
    members: Sequence[Member]

    @cached_property
    def by_id(self) -> dict[str, Member]:
        return {member.id: member for member in self.members}

    @cached_property
    def workers(self) -> list[Member]:
        return [member for member in self.members if member.role == "worker"]

    @cached_property
    def has_scheduler(self) -> bool:
        return any(one.role == "scheduler" and one.status == "up" for one in self.members)

    def serving(self, queue: str) -> Service:
        return Service([worker for worker in self.workers if worker.patterns.match(queue)])

    def families(self) -> list[list[Member]]:
        """Group each supervisor with its children. Groups with a silent process come first."""
        families: dict[str, list[Member]] = {}
        for member in self.members:
            families.setdefault(member.supervisor or member.id, []).append(member)
        for family in families.values():
            family.sort(key=lambda one: (bool(one.supervisor), one.role, one.group, one.pid))
        by_host = sorted(families.values(), key=lambda family: (family[0].host, family[0].pid))
        return sorted(by_host, key=lambda family: all(one.status != "silent" for one in family))

    def describe(self, member: Member) -> Phrase:
        """Give a process's status with its cause, and say what happens next."""
        if member.status == "crashed":
            pattern = _("It keeps crashing.") if member.is_in_crash_loop else _("It has crashed.")
            return say(pattern) + member.restart_story()
        return self._describe_status(member) + member.restart_story()

    def _describe_status(self, member: Member) -> Phrase:
        if member.status == "silent":
            cause = say(
                _("No heartbeat for %(silence)s, limit %(lease)s."),
                silence=duration(member.silent_for),
                lease=duration(member.lease),
            )
            if not self.has_scheduler:
                return cause + say(_("Nothing will happen until a runbus is started."))
            return cause + say(
                _("It is about to be written off, and any jobs that it holds will run again.")
            )
        if unusual := _condition(member):
            return unusual
        if member.status == "draining":
            return say(_("Shutting down. It claims nothing more, and exits when its jobs end."))
        if member.status == "starting":
            return say(_("Loading the project's code. If that fails, it is started again."))
        if not member.standby:
            return _at_work(member)
        pattern = _("On standby: it takes only jobs that have been ready for %(time)s.")
        standby = say(pattern, time=duration(member.standby, exact=True))
        return _at_work(member) + standby if member.busy else standby


def _condition(member: Member) -> Phrase | None:
    """Describe an operator's command to the process, or what its supervisor has found."""
    by = member.commanded_by or _("an operator")
    if member.command == "stop" and not member.draining:
        return say(_("Asked to stop by %(by)s. It drains in a moment."), by=by)
    if member.condition == "quiet" and member.command != "quiet":
        return say(_("Quiet, as its supervisor is. It finishes its jobs, and claims no more."))
    if member.command == "quiet" and not member.draining and member.condition != "stalled":
        return say(_("Made quiet by %(by)s. Running jobs finish, and no more are claimed."), by=by)
    if member.condition.startswith("max_"):
        pattern = _("Recycling, having reached its %(limit)s. It finishes its jobs and exits.")
        return say(pattern, limit=Name(member.condition))
    pattern = {
        "stalled": _(
            "Its loop has stopped, or its connection is frozen. If that lasts, its stacks are "
            "logged and it is replaced."
        ),
        "stuck": _(
            "A job in it did not stop when it was interrupted. It is being replaced, and is ended "
            "once its other jobs have finished."
        ),
        "operator": _("Stopped by %(by)s. It drains while a new worker takes its place."),
        "deaf": _(
            "Notifications do not reach it, so jobs start only as workers poll. Behind a pooler, "
            'set DJBUS["LISTEN"] to an alias that bypasses it, or to False.'
        ),
    }.get(member.condition, "")
    return say(pattern, by=by) if pattern else None


def _at_work(member: Member) -> Phrase:
    if member.role == "supervisor":
        return say(_("Beats for its children, and replaces any that end."))
    if member.role == "scheduler":
        return say(
            _("Makes due jobs ready, fires entries, rescues lost jobs and deletes old ones.")
        )
    if member.role == "web":
        return say(_("Serves requests, and reports its revision to the deploy gate."))
    if not member.busy:
        return say(_("Idle. It starts the next job in its queues at once."))
    if member.setup.get("coroutines"):
        return say(
            _("Running %(n)s of up to %(most)s coroutines."),
            n=number(member.busy),
            most=number(member.threads),
        )
    if member.busy == member.threads:
        return say(_("Every thread is busy. It takes another job when one ends."))
    free = member.threads - member.busy
    pattern = ngettext(
        "Working, with %(n)s thread free.", "Working, with %(n)s threads free.", free
    )
    return say(pattern, n=number(free))


@remembered
def read(snapshot: Snapshot) -> Fleet:
    rows = snapshot.rows(_PROCESSES, [_MOST_JOBS_SHOWN])
    members = []
    for *columns, restarts in rows:
        member = Member(*columns)
        if restarts:
            story = Restarts.read(restarts, member.started_at, snapshot.now)
            member = replace(member, restarts=story)
        members.append(member)
    return Fleet(members)


def wear(member: Member, uptime: float) -> str:
    """Show progress to each limit: "1,240 / 10,000 jobs, 310 / 512 MB, up 42 min / 1 h"."""
    parts = []
    if most := member.setup.get("max_jobs"):
        parts.append(
            _("%(n)s / %(most)s jobs") % {"n": number(member.attempts or 0), "most": number(most)}
        )
    if most := member.setup.get("max_memory_mb"):
        used = number((member.memory or 0) / 2**20)
        parts.append(_("%(n)s / %(most)s MB") % {"n": used, "most": number(most)})
    if most := member.setup.get("max_lifetime"):
        limit = _("1 h") if most == 3600 else duration(most, exact=True)
        parts.append(_("up %(time)s / %(most)s") % {"time": duration(uptime), "most": limit})
    return ", ".join(parts)
