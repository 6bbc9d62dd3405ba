"""One PostgreSQL data directory, and the server that runs on it."""

import os
import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from scripts.devdb import account
from scripts.devdb.errors import ServerError
from scripts.devdb.ports import HOST

StopMode = Literal["fast", "immediate"]

SUPERUSER = "postgres"
PATIENCE = 120
# Only this setting makes a server listen beyond loopback, for hosts in network namespaces.
ALSO_ON = "djbus.also_listen_on"
STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}


class PortTaken(ServerError):
    pass


@dataclass(frozen=True)
class Postmaster:
    """What a server says of itself in `postmaster.pid`."""

    pid: int
    port: int
    ready: bool


@dataclass(frozen=True)
class Cluster:
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def log(self) -> Path:
        return self.folder / "postgres.log"

    @property
    def exists(self) -> bool:
        return (self.folder / "created").exists()

    def url(self, port: int, database: str = "postgres") -> str:
        password = (self.folder / "password").read_text()
        return f"postgresql://{SUPERUSER}:{password}@{HOST}:{port}/{database}"

    def create(self, programs: Path) -> None:
        self._fill(
            programs / "initdb",
            secrets.token_hex(16),
            f"--pwfile={self.folder / 'password'}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale=C",
        )

    def create_standby(self, programs: Path, source: "Cluster", port: int) -> None:
        """Copy the cluster that runs on that port. Once started, this one follows it."""
        self._fill(
            programs / "pg_basebackup",
            (source.folder / "password").read_text(),
            f"--host={HOST}",
            f"--port={port}",
            "--write-recovery-conf",
            "--checkpoint=fast",
        )

    def create_copy(self, source: "Cluster") -> None:
        """Copy a cluster that is stopped, with its password."""
        skipped = shutil.ignore_patterns(source.log.name)
        shutil.copytree(source.folder, self.folder, ignore=skipped, dirs_exist_ok=True)
        for path in self.folder.rglob("*"):
            account.hand_over(path)

    def _fill(self, program: Path, password: str, *arguments: str) -> None:
        # An interrupted attempt may have left a part of it.
        shutil.rmtree(self.data, ignore_errors=True)
        self.data.mkdir(mode=0o700)
        account.hand_over(self.data)
        file = self.folder / "password"
        file.unlink(missing_ok=True)
        file.touch(mode=0o600)
        file.write_text(password)
        account.hand_over(file)
        options = account.process_options()
        options["env"]["PGPASSWORD"] = password
        done = subprocess.run(
            [program, f"--pgdata={self.data}", f"--username={SUPERUSER}", "--no-sync", *arguments],
            capture_output=True,
            text=True,
            **options,
        )
        if done.returncode:
            raise ServerError(f"{program.name} failed in {self.data}:\n{done.stderr}")
        (self.folder / "created").touch()

    def start(
        self, programs: Path, port: int, settings: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        """Run the server as a child of this process, and return once it takes connections."""
        addresses = ",".join(filter(None, [HOST, settings.get(ALSO_ON)]))
        fixed = {"listen_addresses": addresses, "port": port, "unix_socket_directories": ""}
        chosen = {**settings, **fixed}
        options = [f"--{name}={value}" for name, value in chosen.items()]
        self.log.touch(mode=0o600)
        with self.log.open("ab") as log:
            log_start = log.tell()
            process = subprocess.Popen(
                [programs / "postgres", "-D", self.data, *options],
                stdout=log,
                stderr=log,
                # Ctrl-C must not reach the server while its clients are still draining.
                start_new_session=True,
                **account.process_options(),
            )
        deadline = time.monotonic() + PATIENCE
        while process.poll() is None and time.monotonic() < deadline:
            if self.postmaster() == Postmaster(process.pid, port, ready=True):
                return process
            time.sleep(0.01)
        process.kill()
        process.wait()
        said = self.log.read_bytes()[log_start:].decode(errors="replace")
        error = PortTaken if "could not bind" in said else ServerError
        raise error(f"PostgreSQL did not start in {self.data}:\n{said}")

    def postmaster(self) -> Postmaster | None:
        try:
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            found = Postmaster(int(lines[0]), int(lines[3]), "ready" in map(str.strip, lines[7:]))
            # initdb's single-user server writes its id negated, which would name a process group.
            if found.pid < 0:
                return None
            os.kill(found.pid, 0)
        except (OSError, IndexError, ValueError):
            return None
        return found

    def stop(self, mode: StopMode) -> None:
        if (running := self.postmaster()) is None:
            return
        with suppress(ProcessLookupError):
            os.kill(running.pid, STOP_SIGNALS[mode])
            # A test may have frozen it.
            os.kill(running.pid, signal.SIGCONT)
        deadline = time.monotonic() + PATIENCE
        while (current := self.postmaster()) and current.pid == running.pid:
            if time.monotonic() > deadline:
                raise ServerError(f"PostgreSQL (pid {running.pid}) did not stop. See {self.log}.")
            time.sleep(0.01)
