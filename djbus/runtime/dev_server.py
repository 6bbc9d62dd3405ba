"""`--serve`: the project's own `runserver`, kept going beside the workers."""

import logging
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from django.core.management import get_commands, load_command_class

from djbus.exceptions import BusError

logger = logging.getLogger("djbus")

# The variable that tells the reloaded `runbus` where the site is, for its banner.
SITE_URL = "DJBUS_SERVED_AT"
# Kills a process group once its input closes, which it also does if the reloader is killed.
_TETHER = 'read _; kill -KILL "-$0" 2>/dev/null'
_SECONDS_TO_END = 5
_LOOPBACK_FOR = {"0": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


class Address(NamedTuple):
    # An IPv6 address is in brackets.
    host: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK_FOR.get(self.host, self.host)}:{self.port}"


def free_address(given: str) -> Address:
    """Read `[ADDRESS:]PORT` as `runserver` does, and try it. Port 0 becomes one that is free."""
    # Imported here, since workers start faster without it.
    from django.core.management.commands import runserver

    command = load_command_class(get_commands()["runserver"], "runserver")
    defaults = command if isinstance(command, runserver.Command) else runserver.Command
    match = runserver.naiveip_re.match(given.strip() or str(defaults.default_port))
    if not match or int(match["port"]) > 65535:
        raise BusError(f"--serve takes PORT or ADDRESS:PORT, as in 0.0.0.0:8000, not {given!r}.")
    host, port = match["addr"] or defaults.default_addr, int(match["port"])
    try:
        with socket.socket(socket.AF_INET6 if match["ipv6"] else socket.AF_INET) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host.strip("[]"), port))
            return Address(host, trial.getsockname()[1])
    except (OSError, TypeError) as error:
        why = getattr(error, "strerror", error)
        raise BusError(f"--serve cannot use {host}:{port}: {why}. Give it another.") from None


class DevServer:
    """`runserver` reloads by itself, but some errors end it, such as one in the settings."""

    def __init__(self, command: Sequence[str], address: Address) -> None:
        self._command, self.url = [*command, f"{address.host}:{address.port}"], address.url
        self._running: tuple[subprocess.Popen[bytes], subprocess.Popen[bytes]] | None = None
        # Whether there is code that no server of ours has been started on.
        self.has_new_code = True

    def keep_going(self) -> None:
        if self._running and self._running[0].poll() is not None:
            self.stop()
            if not self.has_new_code:
                logger.error("runserver has ended. It starts anew when a file changes.")
        if self.has_new_code and not self._running:
            self.has_new_code = False
            # A session of its own is a group to kill. Standard input stays, for a debugger.
            server = subprocess.Popen(self._command, start_new_session=True)
            tether = ["/bin/sh", "-c", _TETHER, str(server.pid)]
            self._running = (
                server,
                subprocess.Popen(tether, stdin=subprocess.PIPE, start_new_session=True),
            )

    def stop(self) -> None:
        if not self._running:
            return
        (server, tether), self._running = self._running, None
        # macOS answers EPERM for a group of zombies.
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(server.pid, signal.SIGTERM)
            server.wait(_SECONDS_TO_END)
        tether.communicate()
        server.wait()
