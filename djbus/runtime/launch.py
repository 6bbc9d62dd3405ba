"""Starting a child: a fresh interpreter, never a fork of a live Django."""

import base64
import os
import pickle
import re
import secrets
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass, replace

from djbus.conf.schema import Settings, WorkerGroup
from djbus.runtime.bell import STOP_SIGNALS
from djbus.runtime.board import Board
from djbus.runtime.channel import Channel

_VARIABLE = "DJBUS_CHILD_ORDERS"


@dataclass(frozen=True)
class Orders:
    """All that a child needs to know from its parent."""

    command: tuple[str, ...]
    settings: Settings
    # By alias. Under a test runner these are not the ones in the settings module.
    database_names: dict[str, str]
    schema: str
    revision: str
    verbosity: int
    # A file that all processes of this `runbus` have open, to lock.
    host_lock: int
    role: str = "supervisor"
    group: WorkerGroup | None = None
    nonce: str = ""
    channel: int = -1
    board: int = -1

    @classmethod
    def received(cls) -> "Orders | None":
        packed = os.environ.pop(_VARIABLE, None)
        orders: Orders | None = pickle.loads(base64.b64decode(packed)) if packed else None
        return orders


def process_name(pid: int, nonce: str) -> str:
    host = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)
    return f"{host}:{pid}:{nonce}"


def new_nonce() -> str:
    return secrets.token_hex(3)


class Child:
    """The parent's end of a child process."""

    def __init__(self, orders: Orders, role: str, group: WorkerGroup | None = None) -> None:
        nonce = new_nonce()
        board = Board.allocate(group.threads if group else 0)
        ours, theirs = socket.socketpair()
        orders = replace(
            orders,
            role=role,
            group=group,
            nonce=nonce,
            channel=theirs.fileno(),
            board=board,
        )
        self.channel = Channel(ours)
        # The child inherits the mask, so a signal to the group waits until it has its handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self.board = Board(board)
            self.process = subprocess.Popen(
                [*orders.command, "--child", role],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), board, orders.host_lock),
                env=_environment(orders),
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
            os.close(board)
        self.name = process_name(self.process.pid, nonce)

    def how_it_ended(self) -> str:
        code = self.process.returncode
        if code >= 0:
            return f"exited with status {code}"
        names = {one.value: one.name for one in signal.Signals}
        hint = ", perhaps for using too much memory" if -code == signal.SIGKILL else ""
        return f"was killed by {names.get(-code, f'signal {-code}')}{hint}"


def _environment(orders: Orders) -> dict[str, str]:
    environment = {**os.environ, _VARIABLE: base64.b64encode(pickle.dumps(orders)).decode()}
    if orders.command == module_command():
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    return environment


def module_command() -> tuple[str, ...]:
    """For a `runbus` that was called from other code, which must not be run a second time."""
    return (sys.executable, "-m", "django", "runbus")
