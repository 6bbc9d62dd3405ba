"""Passing notifications on to a host's children, each according to its turn."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from time import monotonic

from djbus.runtime.process.spawn import ChildConfig
from djbus.runtime.supervisor.rota import Queues, Rota
from djbus.runtime.supervisor.supervised_child import SupervisedChild
from djbus.store.hints import LAST_LOOK, LOOK_AGAIN, Hints, Turn

# This many schedulers keep the full pace, so that the death of one delays nothing.
_ON_DUTY = 2


def setup_of(config: ChildConfig) -> dict[str, object] | None:
    """What a supervisor's row tells its peers. A burst is soon gone, so it takes no turns."""
    if config.burst:
        return None
    settings = config.settings
    code = (config.revision, settings.project, sorted(one.digest for one in config.declared))
    pace = (settings.poll, settings.lease, settings.keep_finished, settings.keep_dead)
    duties = hashlib.sha256(repr((code, pace, settings.breaker)).encode()).hexdigest()[:16]
    return {"duties": duties, "listens": True} if settings.listen_alias else {"duties": duties}


class Relay:
    def __init__(self, rota: Rota, poll: float) -> None:
        self._rota = rota
        self._polls_in_time = poll <= LAST_LOOK
        self._tell_scheduler_at = 0.0

    def pass_on(self, payloads: list[str], children: Sequence[SupervisedChild]) -> Hints:
        """Gives all that they say. Each has its own turn, as hosts get them in other batches."""
        now, ready = monotonic(), [child for child in children if child.shared.ready]
        alike: defaultdict[Queues | None, list[SupervisedChild]] = defaultdict(list)
        for child in ready:
            if group := child.group:
                alike[None if group.standby else frozenset(group.queues)].append(child)
        whole = Hints() if payloads else Hints.from_payloads([])
        turns: defaultdict[SupervisedChild, Turn] = defaultdict(lambda: Turn.NONE)
        for payload in payloads:
            whole.merge(hints := Hints.decode(payload))
            self._rota.pass_over(hints.unable, now)
            for queues, workers in alike.items():
                rank = None if queues is None else self._rota.rank(queues, payload, now)
                for child, turn in _deal(workers, rank, hints.jobs, turns):
                    turns[child] |= turn
        for child in ready:
            if child.group is None:
                self._tell_scheduler(child, whole, now)
            elif whole.vague or turns[child] != Turn.LAST or not self._will_poll(child):
                child.channel.send(replace(whole, turn=turns[child]))
        return whole

    def pace(self, schedulers: Iterable[SupervisedChild]) -> None:
        """Tell this host's scheduler whether others do its duties."""
        place, count = self._rota.scheduler_place
        for scheduler in schedulers:
            scheduler.shared.slowed_by = count if place >= _ON_DUTY else 0

    def _will_poll(self, worker: SupervisedChild) -> bool:
        return self._polls_in_time and bool(worker.shared.idle)

    def _tell_scheduler(self, scheduler: SupervisedChild, hints: Hints, now: float) -> None:
        place, _ = self._rota.scheduler_place
        if place >= _ON_DUTY or (place and hints.due_in == math.inf):
            return
        if hints.due_in < LOOK_AGAIN or now >= self._tell_scheduler_at:
            self._tell_scheduler_at = now + LOOK_AGAIN / 2
            scheduler.channel.send(hints)


def _deal(
    workers: list[SupervisedChild], rank: int | None, jobs: int, turns: dict[SupervisedChild, Turn]
) -> Iterable[tuple[SupervisedChild, Turn]]:
    """One worker is called for each job, host by host, and one of the next host backs them up."""
    if rank is None:
        return [(child, Turn.EVERYONE) for child in workers]
    wanted = max(jobs, 1) - rank * len(workers)
    given = [Turn.FIRST] * min(wanted, len(workers))
    if -len(workers) < wanted <= 0:
        given = [Turn.BACKUP]
    if given:
        workers = sorted(workers, key=lambda child: (_load(child), Turn.FIRST in turns[child]))
    return zip(workers, given + [Turn.LAST] * len(workers), strict=False)


def _load(child: SupervisedChild) -> float:
    shared = child.shared
    if shared.quiet or shared.draining or not child.is_healthy:
        return math.inf
    return shared.held / len(shared.running)
