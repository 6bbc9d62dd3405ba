"""The stage: the servers, proxies and hosts of one soak, and the ways to wait on them."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import django
from django.core.management import call_command
from django.db import connection

from benchmarks.exceptions import TrialError
from benchmarks.soak import fleet
from benchmarks.soak.database import NO_SWEEP, TABLES, Database
from benchmarks.soak.fleet import Host
from benchmarks.soak.ledger import Ledger
from djbus.db import routines
from scripts.devdb import django_database
from tests.support.proxy import Proxy

T = TypeVar("T")

# Only a soak that fails waits this long, so it can suit the slowest machine.
PATIENCE = 120

_READY = """
    SELECT FROM djbus_process s JOIN djbus_process c ON c.supervisor = s.id
    WHERE s.pid = %s AND c.role = 'worker' AND c.ready
"""


class CalledOff(Exception):
    """Another thread has failed, or the soak was interrupted."""


@dataclass
class Stage:
    folder: Path
    lease: float
    database: Database
    ledger: Ledger
    hosts: list[Host]
    # The producers' way to the database.
    front: Proxy
    revisions: list[str] = field(default_factory=list)
    # What went wrong with a supervisor that no fault had hit.
    mishaps: list[str] = field(default_factory=list)
    called_off: threading.Event = field(default_factory=threading.Event)

    @property
    def proxies(self) -> list[Proxy]:
        return [self.front, *(host.proxy for host in self.hosts)]

    def sleep(self, seconds: float) -> None:
        if self.called_off.wait(seconds):
            raise CalledOff

    def within(self, seconds: float, condition: Callable[[], T]) -> T:
        """The first true value of `condition()`, or its last once the time is up."""
        deadline = time.monotonic() + seconds
        while not (value := condition()) and time.monotonic() < deadline:
            self.sleep(0.1)
        return value

    def wait_for(self, what: str, condition: Callable[[], T | None]) -> T:
        if value := self.within(PATIENCE, condition):
            return value
        raise TrialError(f"It waited {PATIENCE} s for {what}.")

    def new_revision(self) -> None:
        self.revisions.append(f"r{len(self.revisions) + 1}")
        self.ledger.record("deployed", self.revisions[-1])

    def note_hit(self, fault: str, host: Host) -> None:
        self.ledger.record("hit", fault, [one.pid for one in host.processes()])

    def start(self, host: Host) -> None:
        host.start(self.revisions[-1])

    def wait_until_up(self, host: Host) -> None:
        def is_up() -> bool:
            if (status := host.supervisor.poll()) is not None:
                raise TrialError(f"{host.name} ended by itself, with status {status}.")
            return bool(self.database.query(_READY, host.supervisor.pid))

        self.wait_for(f"{host.name} to come up", is_up)

    def drain(self, *hosts: Host) -> None:
        for host in hosts:
            self.wait_until_up(host)
            self.note_hit("drain", host)
        self.signal_until_ended(*hosts)

    def signal_until_ended(self, *hosts: Host) -> None:
        def have_ended() -> bool:
            for host in hosts:
                host.supervisor.send_signal(signal.SIGTERM)
            return None not in [host.supervisor.poll() for host in hosts]

        self.wait_for("a drain", have_ended)
        for host in hosts:
            if status := host.supervisor.returncode:
                self.mishaps.append(f"{host.name} ended its drain with status {status}.")


@contextmanager
def set_up(folder: Path, lease: float) -> Iterator[Stage]:
    """A migrated database, and Django set up on it in this process. No host runs yet."""
    with ExitStack() as stack:
        database = stack.enter_context(Database())
        entry = django_database(database.primary.url)
        front, *proxies = (stack.enter_context(Proxy(entry)) for _ in range(len(fleet.SHAPES) + 1))
        hosts = [Host(number, folder, proxy, lease) for number, proxy in enumerate(proxies)]
        for host in hosts:
            stack.callback(host.destroy)
        os.environ.update(fleet.environment(folder, front.database, lease, "producers"))
        django.setup()
        call_command("migrate", verbosity=0)
        connection.close()
        database.query(TABLES)
        database.query(routines.bind(NO_SWEEP))
        stack.callback((ledger := Ledger(folder)).close)
        yield Stage(folder, lease, database, ledger, hosts, front)
