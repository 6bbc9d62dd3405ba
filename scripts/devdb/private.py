"""A throw-away server, for whatever stops, breaks or measures one."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Self

from scripts.devdb import folders
from scripts.devdb.binaries import find_binaries
from scripts.devdb.cluster import STOP_SIGNALS, Cluster, PortTaken, StopMode
from scripts.devdb.errors import ServerError
from scripts.devdb.ports import free_port

WATCHDOG = Path(__file__).with_name("watchdog.py")


class PrivateServer:
    """A cluster on a free loopback port. It goes, with its data, when this process does.

    >>> with PrivateServer({"max_connections": "20"}) as server:
    ...     psycopg.connect(server.url)

    With `standby_of`, it starts as a copy of that running server, and streams from it.
    With `copy_of`, it starts with the data of that stopped server, which saves an `initdb`.
    """

    def __init__(
        self,
        settings: dict[str, str] | None = None,
        standby_of: "PrivateServer | None" = None,
        copy_of: "PrivateServer | None" = None,
    ) -> None:
        self.settings = dict(settings or {})
        self._source = standby_of
        self._original = copy_of
        self.port = free_port()
        self._programs = find_binaries().folder
        self._cluster: Cluster | None = None
        self._postmaster: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        if self._cluster is None:
            raise ServerError("This server has no URL: it was never started, or was destroyed.")
        return self._cluster.url(self.port)

    def start(self) -> None:
        """Return once it takes connections. After `stop`, the data and the port are the same."""
        if self._cluster is None:
            try:
                self._start_new()
            except BaseException:
                self.destroy()
                raise
        elif self._postmaster is None or self._postmaster.poll() is not None:
            self._postmaster = self._cluster.start(self._programs, self.port, self.settings)

    def stop(self, mode: StopMode = "fast") -> None:
        """Disconnect the clients and shut down. "immediate" is a crash: the next start recovers."""
        if mode not in STOP_SIGNALS:
            raise ValueError(f"mode must be 'fast' or 'immediate', not {mode!r}.")
        if self._cluster and self._postmaster:
            # Reaped first, a server that was killed does not pass for a living one.
            if self._postmaster.poll() is None:
                self._cluster.stop(mode)
            self._postmaster.wait()
            self._postmaster = None

    def destroy(self) -> None:
        """Stop the server and delete its data."""
        self.stop("immediate")
        if self._watchdog:
            self._watchdog.communicate(b"done")
        self._cluster = self._watchdog = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def _start_new(self) -> None:
        self._cluster = cluster = Cluster(folders.temporary_folder("djbus-postgres-"))
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", WATCHDOG, str(os.getpid()), cluster.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            cwd="/",
            # It has to survive a signal to our whole process group.
            start_new_session=True,
        )
        if self._original is not None:
            if self._original._cluster is None or self._original._postmaster is not None:
                raise ServerError("Start and stop the server that is to be copied first.")
            cluster.create_copy(self._original._cluster)
        elif self._source is None:
            cluster.create(self._programs)
        elif self._source._cluster is None:
            raise ServerError("Start the server that this standby is to follow first.")
        else:
            cluster.create_standby(self._programs, self._source._cluster, self._source.port)
        try:
            self._postmaster = cluster.start(self._programs, self.port, self.settings)
        except PortTaken:
            self.port = free_port()
            self._postmaster = cluster.start(self._programs, self.port, self.settings)
