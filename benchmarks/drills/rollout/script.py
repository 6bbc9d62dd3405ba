"""The soak's script, with one rollout in place of its rounds of faults."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from django.db import connections

from benchmarks.drills.findings import Findings
from benchmarks.drills.rollout import tasks
from benchmarks.drills.rollout.observer import Observer
from benchmarks.soak import checker, kinds, parcels
from benchmarks.soak.evidence import Evidence
from benchmarks.soak.fleet import Host
from benchmarks.soak.host_faults import has_deployed
from benchmarks.soak.hostages import Captive, Hold
from benchmarks.soak.parcels import Parcel
from benchmarks.soak.script import Script
from benchmarks.soak.stage import Stage

# Jobs a second, from each producer.
_RATE = 40
# Whatever the cut holds up must go on within this many leases.
_LEASES = 5
# No fault of this drill puts these rules to the test.
_IDLE_RULES = (checker.locks, checker.kills, checker.signals)
_NEWEST_TICK = "SELECT max(token) FROM soak_effect WHERE token ~ '^tick/cron/'"


class Rollout(Script):
    def __init__(self, stage: Stage, seed: int) -> None:
        super().__init__(stage, seed, jobs=0, faults=())
        self._observer = Observer(stage, self._say)
        self._held_up: list[str] = []
        self._unfenced: list[str] = []
        # The processes of the host that was cut off.
        self._cut_off: set[int] = set()
        # The line of the ledger by which that host was let back.
        self._mended = 0

    def findings(self, evidence: Evidence) -> Findings:
        rules = [rule for rule in checker.RULES if rule not in _IDLE_RULES]
        return {
            **{rule.__doc__ or "": list(rule(evidence)) for rule in rules},
            "The new deploy tasks began only once the old code was drained or written off.": list(
                self._early_deploys(evidence)
            ),
            "Jobs, ticks and the deploy went on while the host was cut off.": self._held_up,
            "The host came back, was refused its late outcomes, and took jobs.": self._unfenced,
            "The verdict and `why` were true throughout.": self._observer.untruths,
        }

    def _rate(self) -> float:
        return _RATE

    def _goes_on(self, producing: list[Future[None]]) -> bool:
        return False

    def _round(self, pool: ThreadPoolExecutor) -> None:
        self._finish(pool.submit(self._roll))
        self._rounds += 1

    def _roll(self) -> None:
        stage = self._stage
        one, first, other = stage.hosts
        try:
            stage.wait_for("the first revision's deploy tasks", lambda: has_deployed(stage))
            stage.new_revision()
            self._upgrade(first)
            hold, victim, atomic = self._catch(parcels.hostages, [one, other])
            plain_hold, _, plain = self._catch(_plain_hostage, [victim])
            captives = {atomic: hold, plain: plain_hold}
            self._without(victim, other if victim is one else one, captives)
            self._let_back(victim, captives)
            self._upgrade(victim)
            if not stage.within(_LEASES * stage.lease, lambda: not self._observer.verdict()):
                self._observer.untruths.append("The verdict did not clear after the rollout.")
        finally:
            connections.close_all()

    def _upgrade(self, host: Host) -> None:
        self._say(f"{host.name} moves to the new revision")
        self._stage.drain(host)
        self._stage.start(host)
        self._stage.wait_until_up(host)

    def _catch(
        self, fill: Callable[[Parcel], None], hosts: list[Host]
    ) -> tuple[Hold, Host, Captive]:
        """Enqueue hostages until one runs on one of these hosts."""

        def attempt() -> tuple[Hold, Host, Captive] | None:
            parcel = self._captor.parcel(fill)
            (hold := Hold(self._stage.folder, parcel.calls[0].token)).open()
            if self._captor.send(parcel):
                captive = self._stage.wait_for("a hostage to start", hold.latest)
                for host in hosts:
                    if host.has(captive.pid):
                        return hold, host, captive
            return hold.close()

        return self._stage.wait_for("a hostage on an old host", attempt)

    def _without(self, victim: Host, last: Host, captives: dict[Captive, Hold]) -> None:
        stage, (atomic, _) = self._stage, captives

        def expect(what: str, condition: Callable[[], object]) -> None:
            if stage.within(_LEASES * stage.lease, lambda: look() or condition()):
                self._say(f"{what}, {time.monotonic() - cut_at:.1f} s after the cut")
            else:
                self._held_up.append(f"It is not so within {_LEASES} leases that {what}.")

        look = partial(self._observer.look, atomic)
        self._say(f"{victim.name} is cut off")
        self._cut_off = {one.pid for one in victim.processes()}
        victim.cable.cut()
        cut_at = time.monotonic()
        for captive, hold in reversed(captives.items()):
            what = f"its {'atomic' if captive is atomic else 'plain'} job is at work elsewhere"
            expect(what, lambda hold=hold, captive=captive: hold.latest() != captive)
        tick = stage.database.column(_NEWEST_TICK)
        expect("ticks go on", lambda: stage.database.column(_NEWEST_TICK) != tick)
        # The hostages may be on this host now, and its drain hands them on.
        self._upgrade(last)
        expect("the deploy tasks have run", lambda: has_deployed(stage))

    def _let_back(self, victim: Host, captives: dict[Captive, Hold]) -> None:
        """The lost runs end while the jobs' next runs are under way."""
        stage = self._stage
        self._say(f"{victim.name} is let back")
        for captive, hold in captives.items():
            hold.let_go(captive)
        began = len(stage.ledger.read().runs)
        victim.cable.mend()

        def is_refused() -> bool:
            return f"Job {list(captives)[1].job} was taken" in victim.log.read_text()

        def takes_jobs() -> bool:
            return any(victim.has(run.pid) for run in stage.ledger.read().runs[began:])

        self._mended = stage.ledger.read().runs[began - 1].start
        for condition, breach in (
            (is_refused, "logged no refusal of its plain job's outcome"),
            (takes_jobs, "took no more jobs"),
        ):
            if not stage.within(_LEASES * stage.lease, condition):
                self._unfenced.append(f"{victim.name} {breach}.")
        for captive, hold in captives.items():
            if not stage.database.query("SELECT FROM djbus_job WHERE id = %s", captive.job):
                self._unfenced.append(f"Job {captive.job} was ended by its lost run.")
            hold.close()

    def _early_deploys(self, evidence: Evidence) -> Iterator[str]:
        old, new = self._stage.revisions
        deploys = evidence.runs_of.get(kinds.deploy_token("versioned", new))
        for run in evidence.history.runs if deploys else ():
            is_late = run.start < self._mended and (run.end or 0) > deploys[0].start
            is_lost = run.pid in self._cut_off and (run.job, run.claim) in evidence.written_off
            if run.revision == old and is_late and not is_lost:
                yield f"{run.token} was running on the old code after the deploy task began."


def _plain_hostage(parcel: Parcel) -> None:
    parcel.steps.append(partial(tasks.held.enqueue, parcel.call("plain").token))
