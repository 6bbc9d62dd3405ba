"""Starting a child: a fresh interpreter, never a fork of a live Django."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass, replace

from djbus.conf.schema import Settings, WorkerGroup
from djbus.runtime.bell import STOP_SIGNALS
from djbus.runtime.board import Board, nameless_file
from djbus.runtime.channel import Channel
from djbus.store.declarations import Declared
from djbus.store.processes import new_nonce, process_name

# Set for a child, whose standard input then holds its orders.
_VARIABLE = "DJBUS_CHILD"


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
    declared: tuple[Declared, ...] = ()
    burst: bool = False
    role: str = "supervisor"
    group: WorkerGroup | None = None
    nonce: str = ""
    channel: int = -1
    board: int = -1

    @classmethod
    def received(cls) -> "Orders | None":
        is_child = os.environ.pop(_VARIABLE, None)
        orders: Orders | None = pickle.loads(sys.stdin.buffer.read()) if is_child else None
        return orders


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
            with os.fdopen(nameless_file(), "w+b") as letter:
                pickle.dump(orders, letter)
                letter.seek(0)
                self.process = subprocess.Popen(
                    [*orders.command, "--child", role],
                    stdin=letter,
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
    environment = {**os.environ, _VARIABLE: "1"}
    if orders.command == module_command():
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    return environment


def module_command() -> tuple[str, ...]:
    """For a `runbus` that was called from other code, which must not be run a second time."""
    return (sys.executable, "-m", "django", "runbus")
