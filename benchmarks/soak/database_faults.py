"""What befalls the database, and the connections to it."""

from random import Random
from threading import Event
from typing import TYPE_CHECKING

from benchmarks.soak.stage import Stage
from tests.support.proxy import Proxy

if TYPE_CHECKING:
    from benchmarks.soak.producers import Producer


class DatabaseFaults:
    NAMES = (
        "crash-postgres",
        "fail-over",
        "cut",
        "freeze",
        "lose-replies",
        "doubt-commits",
        "lock-table",
    )
    # The longest wait before one, in leases. No host is written off within a lease of an outage.
    LULL = 1.5

    def __init__(self, stage: Stage, random: Random, producer: "Producer") -> None:
        self._stage, self._random, self._producer = stage, random, producer

    def crash_postgres(self) -> None:
        self._stage.database.crash(self._leases(0, 1.5))

    def fail_over(self) -> None:
        self._stage.database.fail_over()
        for proxy in self._stage.proxies:
            proxy.redirect(self._stage.database.primary.port)

    def cut(self) -> None:
        for _ in range(3):
            for proxy in self._some_proxies():
                for link in proxy.links():
                    link.close()
            self._stage.sleep(self._leases(0, 0.2))

    def freeze(self) -> None:
        """What was on its way arrives late, perhaps long after its sender gave up."""
        frozen = [link for proxy in self._some_proxies() for link in proxy.links()]
        for link in frozen:
            link.freeze()
        self._stage.sleep(self._leases(0.6, 1.6))
        for link in frozen:
            link.thaw()

    def lock_table(self) -> None:
        """No success can be stored, for longer than the watchdog bears with a stalled worker."""
        stage = self._stage
        with stage.database.history_locked():
            stage.ledger.record("locked")
            stage.sleep(2.5 * stage.lease)
            alive = [one.pid for host in stage.hosts for one in host.processes()]
            stage.ledger.record("unlocked", alive)

    def lose_replies(self) -> None:
        """Lose the reply to a claim, an outcome and an atomic job's commit that went through."""
        for request in (b"djbus_claim", b"djbus_finish_jobs", b"COMMIT"):
            self._lose_reply_to_a_host(request)

    def doubt_commits(self) -> None:
        """A producer loses a commit's reply, and then a commit. It cannot tell them apart."""
        front = self._stage.front
        self._produce_until(front.lose_reply(to=b"COMMIT", close=True))
        self._produce_until(front.lose_request(b"COMMIT"))

    def _lose_reply_to_a_host(self, request: bytes) -> None:
        # One host's loss is enough to go on. The other hosts lose their replies later.
        losses = [host.proxy.lose_reply(to=request, close=True) for host in self._stage.hosts]
        self._stage.wait_for(f"a host to send {request!r}", lambda: any(map(Event.is_set, losses)))

    def _produce_until(self, loss: Event) -> None:
        def has_happened() -> bool:
            self._producer.send(self._producer.parcel())
            return loss.is_set()

        self._stage.wait_for("a commit to be lost", has_happened)

    def _some_proxies(self) -> list[Proxy]:
        proxies = self._stage.proxies
        return self._random.sample(proxies, self._random.randint(2, len(proxies)))

    def _leases(self, least: float, most: float) -> float:
        return self._random.uniform(least, most) * self._stage.lease
