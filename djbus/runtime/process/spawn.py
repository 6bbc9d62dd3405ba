"""Starting a child: a fresh interpreter, never a fork of a live Django."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, replace

from djbus.conf.schema import Settings, WorkerGroup
from djbus.runtime.process import posix, stacks
from djbus.runtime.process.channel import Channel
from djbus.runtime.process.orphans import Orphans
from djbus.runtime.process.shared_state import SharedState, nameless_file
from djbus.store.declarations import Declared
from djbus.store.processes import new_nonce, process_name

# Set for a child, whose standard input then holds its orders.
_VARIABLE = "DJBUS_CHILD"
_STACK_PATIENCE = 0.4


@dataclass(frozen=True)
class ChildConfig:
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
    log_format: str = "text"
    has_scheduler: bool = True
    role: str = "supervisor"
    group: WorkerGroup | None = None
    nonce: str = ""
    channel: int = -1
    board: int = -1
    # The file that a child writes its stacks to.
    stacks: int = -1

    @classmethod
    def received(cls) -> "ChildConfig | None":
        is_child = os.environ.pop(_VARIABLE, None)
        orders: ChildConfig | None = pickle.loads(sys.stdin.buffer.read()) if is_child else None
        return orders


class Child:
    """The parent's end of a child process."""

    def __init__(self, orders: ChildConfig, role: str, group: WorkerGroup | None = None) -> None:
        nonce = new_nonce()
        board = SharedState.allocate(group.seats if group else 0)
        self._stacks, self._asking = nameless_file(), threading.Lock()
        ours, theirs = socket.socketpair()
        orders = replace(
            orders,
            role=role,
            group=group,
            nonce=nonce,
            channel=theirs.fileno(),
            board=board,
            stacks=self._stacks,
        )
        self.channel, self.leftovers = Channel(ours), Orphans()
        try:
            self.board = SharedState(board)
            # The child inherits the mask, so a signal to the group waits for its handlers.
            with posix.stop_signals_held(), os.fdopen(nameless_file(), "w+b") as letter:
                pickle.dump(orders, letter)
                letter.seek(0)
                self.process = subprocess.Popen(
                    [*orders.command, "--child", role],
                    stdin=letter,
                    pass_fds=(theirs.fileno(), board, self._stacks, orders.host_lock),
                    env={
                        **environment_for(orders.command),
                        **self.leftovers.environment,
                        _VARIABLE: "1",
                    },
                )
        except BaseException:
            self.close()
            raise
        finally:
            theirs.close()
            os.close(board)
        self.name = process_name(self.process.pid, nonce)

    def kill(self) -> None:
        """A program that one of its jobs left running would overlap that job's next attempt."""
        if self.process.poll() is None:
            posix.kill_with_descendants(self.process.pid)
            self.leftovers.kill(self.name)
        self.process.wait()

    def close(self) -> None:
        self.channel.close()
        with self._asking:
            os.close(self._stacks)
            self._stacks = -1

    def stacks(self) -> stacks.Stacks:
        """Where its jobs and threads are. It waits a moment for the answer."""
        with self._asking:
            if self._stacks < 0 or not self.board.ready:
                return stacks.Stacks({}, "")
            stacks.clear(self._stacks)
            self.board.stacks_wanted += 1
            give_up_at = time.monotonic() + _STACK_PATIENCE
            while self.board.stacks_given != self.board.stacks_wanted:
                if time.monotonic() > give_up_at:
                    self._ask_by_signal()
                    break
                time.sleep(0.01)
            return stacks.read(self._stacks, self.board)

    def _ask_by_signal(self) -> None:
        # A stopped one would dump its threads as they all wake, which can crash it.
        if posix.DUMP is not None and not self.is_stopped():
            self.process.send_signal(posix.DUMP)
            time.sleep(_STACK_PATIENCE / 4)

    def is_stopped(self) -> bool:
        # Here, so that a worker does not import it as it starts.
        import psutil

        try:
            return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def how_it_ended(self) -> str:
        code = self.process.returncode
        if code >= 0:
            return f"exited with status {code}"
        names = {one.value: one.name for one in signal.Signals}
        hint = ", perhaps for using too much memory" if -code == posix.KILL else ""
        return f"was killed by {names.get(-code, f'signal {-code}')}{hint}"


def environment_for(command: tuple[str, ...]) -> dict[str, str]:
    environment = dict(os.environ)
    if command == module_command():
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    return environment


def module_command() -> tuple[str, ...]:
    """For a `runbus` that was called from other code, which must not be run a second time."""
    return (sys.executable, "-m", "django", "runbus")
