"""Producers: they enqueue parcels in transactions, and record what they were told of each."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from random import Random

from django.db import Error, connections, transaction

from benchmarks.soak import parcels
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.parcels import Parcel

# Of the transactions: those that roll back, and those with a savepoint that does.
ROLLED_BACK = 0.1
WITH_SAVEPOINT = 0.05


class Regret(Exception):
    """Rolls a transaction back."""


class Producer:
    def __init__(self, name: str, seed: int, ledger: Ledger) -> None:
        self._name, self._ledger = name, ledger
        self._random = Random(f"{seed} {name}")
        self._numbers = itertools.count()
        # The jobs that it knows to be committed.
        self.jobs = 0

    def produce(
        self, rate: Callable[[], float], has_enough: Callable[[], bool], over: threading.Event
    ) -> None:
        """Enqueue up to `rate()` jobs a second, and commit each sort of parcel at least once."""
        try:
            for sent, fill in enumerate(self._deal()):
                if over.is_set() or (sent >= len(parcels.DECK) and has_enough()):
                    return
                began, before = time.monotonic(), self.jobs
                while not (self._try(fill) or over.is_set()):
                    pass
                over.wait(began + (self.jobs - before) / rate() - time.monotonic())
        finally:
            connections.close_all()

    def parcel(self, fill: Callable[[Parcel], None] | None = None) -> Parcel:
        parcel = Parcel(f"{self._name}-{next(self._numbers)}", self._random)
        (fill or self._random.choice(parcels.DECK))(parcel)
        return parcel

    def hostages(self) -> Parcel:
        return self.parcel(parcels.hostages)

    def send(self, parcel: Parcel, *, regret: bool = False) -> bool:
        """True if it is known to be committed."""
        self._ledger.record("begun", parcel.name, parcel.calls)
        outcome = "rolled back"
        try:
            with transaction.atomic(parcel.alias):
                self._write(parcel)
                if regret:
                    raise Regret
                # From here an error may be a commit that failed, or only a reply that was lost.
                outcome = "in doubt"
            outcome = "committed"
        except Regret:
            pass
        except Error:
            connections.close_all()
            time.sleep(0.1)
        self._ledger.record(outcome, parcel.name)
        if outcome == "committed":
            self.jobs += sum(call.due for call in parcel.calls) - len(parcel.deduplicated)
        return outcome == "committed"

    def _deal(self) -> Iterator[Callable[[Parcel], None]]:
        while True:
            yield from self._random.sample(parcels.DECK, len(parcels.DECK))

    def _try(self, fill: Callable[[Parcel], None]) -> bool:
        parcel, luck = self.parcel(fill), self._random.random()
        if luck > 1 - WITH_SAVEPOINT:
            parcel.steps.append(self._regretted(self.parcel()))
        return self.send(parcel, regret=luck < ROLLED_BACK)

    def _regretted(self, parcel: Parcel) -> Callable[[], None]:
        def step() -> None:
            self._ledger.record("begun", parcel.name, parcel.calls)
            try:
                with transaction.atomic(parcel.alias):
                    self._write(parcel)
                    raise Regret
            except Regret:
                pass
            finally:
                self._ledger.record("rolled back", parcel.name)

        return step

    def _write(self, parcel: Parcel) -> None:
        with connections[parcel.alias].cursor() as cursor:
            # An earlier transaction that was given up on may still be about to commit.
            cursor.execute(
                "SELECT pg_advisory_xact_lock(hashtext(%s))", [self._name + parcel.alias]
            )
            # The witness: whatever its producer was told, it committed if and only if this did.
            cursor.execute("INSERT INTO soak_witness VALUES (%s)", [parcel.name])
        for step in parcel.steps:
            step()
        for token, existing in parcel.deduplicated.items():
            self._ledger.record("deduplicated", parcel.name, token, existing)
        for token, job in parcel.numbered.items():
            self._ledger.record("numbered", token, job)
