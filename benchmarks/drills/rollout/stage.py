"""The soak's stage, with a real network in place of its proxies."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import django
from django.core.management import call_command

from benchmarks.drills.rollout import network
from benchmarks.soak import fleet
from benchmarks.soak.database import TABLES, Database
from benchmarks.soak.ledger import Ledger
from benchmarks.soak.stage import Stage
from scripts.devdb import django_database
from scripts.devdb.cluster import ALSO_ON

# The next run of a hostage must wait for this row, as for any row that the lost run has written.
_CONTESTED = "CREATE UNIQUE INDEX ON soak_effect (token) WHERE token ~ '^hostages-'"


class RemoteHost(fleet.Host):
    def __init__(
        self, number: int, folder: Path, entry: dict[str, Any], lease: float, cable: network.Cable
    ) -> None:
        route = SimpleNamespace(database={**entry, "HOST": network.BRIDGE})
        super().__init__(number, folder, route, lease)
        self.cable, self.launcher = cable, ("ip", "netns", "exec", cable.namespace)


class NetworkStage(Stage):
    proxies = ()


@contextmanager
def set_up(folder: Path, lease: float) -> Iterator[Stage]:
    with ExitStack() as stack:
        cables = stack.enter_context(network.private_network(len(fleet.SHAPES)))
        database = stack.enter_context(_database())
        entry = django_database(database.primary.url)
        hosts = [RemoteHost(n, folder, entry, lease, cable) for n, cable in enumerate(cables)]
        for host in hosts:
            stack.callback(host.destroy)
        os.environ.update(fleet.environment(folder, entry, lease, "producers"))
        django.setup()
        call_command("migrate", verbosity=0)
        database.query(f"{TABLES}; {_CONTESTED}")
        stack.callback((ledger := Ledger(folder)).close)
        yield NetworkStage(folder, lease, database, ledger, hosts, front=None)


@contextmanager
def _database() -> Iterator[Database]:
    """PostgreSQL on the bridge, with its own defaults for TCP."""
    with tempfile.NamedTemporaryFile("w") as rules:
        for clients in ("127.0.0.1/32", network.SUBNET):
            print(f"host all all {clients} scram-sha-256", file=rules, flush=True)
        # The server runs as another user.
        Path(rules.name).chmod(0o644)
        settings = {ALSO_ON: str(network.BRIDGE), "hba_file": rules.name}
        with Database({**settings, "fsync": "off"}) as database:
            yield database
