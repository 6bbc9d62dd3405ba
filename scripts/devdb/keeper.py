"""`python -m scripts.devdb.keeper NAME PROGRAMS`: the parent of the development server.

It stops the server once nothing has used it for a while, or the clone has been deleted.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psycopg

from scripts.devdb import folders
from scripts.devdb.cluster import Cluster
from scripts.devdb.development import DATABASE, users_file
from scripts.devdb.errors import ServerError
from scripts.devdb.ports import free_port, is_free

# Its data is for tests and the demo, and need not outlast a power cut. A private server, on which
# durability is tested and measured, keeps PostgreSQL's defaults.
SETTINGS = {
    "max_connections": "300",
    "fsync": "off",
    "full_page_writes": "off",
    "wal_init_zero": "off",
}
IDLE_SECONDS = float(os.environ.get("DJBUS_PG_IDLE", 15 * 60))
LOOK_EVERY = min(5.0, IDLE_SECONDS / 4)

OTHER_CLIENTS = """
    SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


class Keeper:
    def __init__(self, name: str, programs: Path) -> None:
        self.name = name
        self.cluster = Cluster((folders.STATE / name).resolve())
        port = self._usual_port()
        self.url = self.cluster.url(port)
        self.server = self.cluster.start(programs, port, SETTINGS)
        with (
            psycopg.connect(self.url, autocommit=True) as connection,
            suppress(psycopg.errors.DuplicateDatabase),
        ):
            connection.execute(f"CREATE DATABASE {DATABASE}")

    def watch(self) -> None:
        last_used = time.monotonic()
        while not self._ends_within(LOOK_EVERY):
            if not (folders.STATE / self.name).exists():
                self._stop(signal.SIGQUIT)
                shutil.rmtree(self.cluster.folder, ignore_errors=True)
                return
            # Under the lock, nobody is given the URL between this look and the stop.
            with folders.locked(self.name):
                if self._has_users() or self._has_clients():
                    last_used = time.monotonic()
                elif time.monotonic() - last_used > IDLE_SECONDS:
                    self._stop(signal.SIGINT)

    def _usual_port(self) -> int:
        """The port of the last run if it is free, so that a saved URL goes on working."""
        file = self.cluster.folder / "port"
        if not (file.exists() and is_free(int(file.read_text()))):
            file.write_text(str(free_port()))
        return int(file.read_text())

    def _ends_within(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.server.wait(seconds)
        return self.server.returncode is not None

    def _has_users(self) -> bool:
        with users_file(self.name) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _has_clients(self) -> bool:
        try:
            with psycopg.connect(self.url, connect_timeout=10) as connection:
                return connection.execute(OTHER_CLIENTS).rowcount > 0
        except psycopg.OperationalError:
            # It is full, or recovering. Neither is idle.
            return True

    def _stop(self, how: signal.Signals) -> None:
        self.server.send_signal(how)
        self.server.wait()


def main(name: str, programs: str) -> None:
    try:
        keeper = Keeper(name, Path(programs))
    except ServerError as error:
        sys.exit(str(error))
    # Whoever started us is reading our output, and takes its end to mean that the server is up.
    with keeper.cluster.log.open("a") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    keeper.watch()


if __name__ == "__main__":
    main(*sys.argv[1:])
