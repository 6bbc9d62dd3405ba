"""What befalls the hosts. Each fault ends with all three running again."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import TYPE_CHECKING

from benchmarks.soak import kinds
from benchmarks.soak.fleet import Host
from benchmarks.soak.hostages import Captive, Hold
from benchmarks.soak.stage import Stage

if TYPE_CHECKING:
    from benchmarks.soak.producers import Producer


class HostFaults:
    NAMES = (
        "kill-worker",
        "kill-scheduler",
        "kill-supervisor",
        "kill-host",
        "stop-worker",
        "stop-supervisor",
        "stop-host",
        "deploy",
    )
    # The longest wait before one, in leases.
    LULL = 0.25

    def __init__(self, stage: Stage, random: Random, producer: "Producer") -> None:
        self._stage, self._random, self._producer = stage, random, producer

    def kill_worker(self) -> None:
        with self._hostage() as (_, host, captive):
            self._stage.ledger.record("hit", "kill-worker", [captive.pid])
            host.signal(signal.SIGKILL, captive.pid)

    def kill_scheduler(self) -> None:
        def kill() -> bool:
            sql = "SELECT pid FROM djbus_process WHERE role = 'scheduler' AND ready"
            return any(host.signal(signal.SIGKILL, pid) for pid in self._stage.database.column(sql))

        host = self._random.choice(self._stage.hosts)
        self._stage.wait_for("a scheduler to kill", kill)
        self._stage.ledger.record("hit", "kill-scheduler", [])

    def kill_supervisor(self) -> None:
        """Its children must end by themselves."""
        with self._hostage() as (_, host, captive):
            self._stage.note_hit("kill-supervisor", host)
            host.supervisor.kill()
            self._replace(host)
            self._stage.wait_for(
                "the worker to end", lambda: all(one.pid != captive.pid for one in host.processes())
            )

    def kill_host(self) -> None:
        with self._hostage() as (_, host, _):
            self._stage.note_hit("kill-host", host)
            host.signal_all(signal.SIGKILL)
            self._replace(host)

    def stop_worker(self) -> None:
        """Beyond 1.9 leases, the watchdog replaces it."""
        leases = self._random.uniform(0.3, 2.2)
        with self._hostage() as (_, host, captive):
            self._stage.ledger.record("hit", "stop-worker", [captive.pid])
            host.signal(signal.SIGSTOP, captive.pid)
            self._stage.sleep(leases * self._stage.lease)
            host.signal(signal.SIGCONT, captive.pid)

    def stop_supervisor(self) -> None:
        """Its workers run on while they are written off."""
        with self._hostage() as (hold, host, captive):
            self._stage.note_hit("stop-supervisor", host)
            host.supervisor.send_signal(signal.SIGSTOP)
            self._wait_for_rerun(hold, captive)
            host.supervisor.send_signal(signal.SIGCONT)

    def stop_host(self) -> None:
        """A run that was written off finishes while the job's next run is under way."""

        def is_dealt_with() -> bool:
            is_live = stage.database.query("SELECT FROM djbus_job WHERE id = %s", captive.job)
            return not is_live or f"Job {captive.job} was taken" in host.log.read_text()

        stage = self._stage
        with self._hostage() as (hold, host, captive):
            stage.note_hit("stop-host", host)
            host.signal_all(signal.SIGSTOP)
            self._wait_for_rerun(hold, captive)
            host.signal_all(signal.SIGCONT)
            hold.let_go(captive)
            # Another fault may have failed that run, so that it has nothing to store.
            stage.within(2 * stage.lease, is_dealt_with)

    def deploy(self) -> None:
        # A rollout that another overtakes owes nothing, so the last must have had its turn.
        self._stage.wait_for("the deploy tasks", lambda: has_deployed(self._stage))
        self._stage.new_revision()
        first = self._drain_beside_a_job()
        self._stage.start(first)
        for host in self._random.sample(self._stage.hosts, len(self._stage.hosts)):
            if host is not first:
                self._stage.drain(host)
                self._stage.start(host)

    def _drain_beside_a_job(self) -> Host:
        """Repeat the signals to a host whose job then ends well within the drain time."""
        stage = self._stage
        with self._hostage() as (_, host, captive):
            stage.note_hit("drain", host)
            began = time.monotonic()
            host.supervisor.send_signal(signal.SIGTERM)
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGTERM):
                host.signal_all(number)
                stage.sleep(0.08 * stage.lease)
        is_in_time = time.monotonic() - began < stage.lease / 2
        stage.ledger.record("signalled", captive.job, captive.claim, is_in_time)
        stage.signal_until_ended(host)
        return host

    def _replace(self, host: Host) -> None:
        host.supervisor.wait()
        self._stage.start(host)

    def _wait_for_rerun(self, hold: Hold, captive: Captive) -> None:
        self._stage.wait_for(f"job {captive.job} to be rescued", lambda: hold.latest() != captive)

    @contextmanager
    def _hostage(self) -> Iterator[tuple[Hold, Host, Captive]]:
        def take() -> Hold | None:
            parcel = self._producer.hostages()
            (hold := Hold(stage.folder, parcel.calls[0].token)).open()
            return hold if self._producer.send(parcel) else hold.close()

        def find() -> tuple[Host, Captive] | None:
            captive = hold.latest()
            found = ((host, captive) for host in stage.hosts if captive and host.has(captive.pid))
            return next(found, None)

        stage = self._stage
        hold = stage.wait_for("a hostage to be enqueued", take)
        yield hold, *stage.wait_for("a hostage to start", find)
        hold.close()


def has_deployed(stage: Stage) -> bool:
    token = kinds.deploy_token("always", stage.revisions[-1])
    return bool(stage.database.query("SELECT FROM soak_effect WHERE token = %s", token))
