"""Starting a child: a fresh interpreter, or for the first scheduler a waiting `Fork`."""

import logging
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from djbus.conf.schema import Settings, WorkerGroup
from djbus.exceptions import BusError
from djbus.runtime.process import journal, posix, stacks
from djbus.runtime.process.fork import Fork
from djbus.runtime.process.shared_state import SharedState, nameless_file
from djbus.runtime.process.sockets import Channel
from djbus.store.fleet.declarations import Declared
from djbus.store.fleet.processes import new_nonce, process_name

logger = logging.getLogger("djbus")

# Set for a child, whose standard input then holds its config.
_VARIABLE = "DJBUS_CHILD"
# The marks of a child and of its ancestors, by which `orphans` finds the programs that it started.
_LINEAGE = "DJBUS_LINEAGE"
_STACKS_TIMEOUT = 0.4
_STACKS_FRESH_FOR = 2.0


@dataclass(frozen=True)
class ChildConfig:
    """All that a child needs to know from its parent."""

    command: tuple[str, ...]
    settings: Settings
    # The names by alias, which a script that calls `runbus` may have changed.
    database_names: dict[str, str]
    schema: str
    revision: str
    verbosity: int
    # The descriptor of a file that this host's workers lock to run one suspect job at a time.
    host_lock: int
    # The mark of each child begins with this, by which `orphans_killed_at_death` knows them all.
    # It is empty if nothing waits for the supervisor's death.
    host_mark: str = ""
    declared: tuple[Declared, ...] = ()
    burst: bool = False
    log_format: str = "text"
    has_scheduler: bool = True
    # The process that waits to be the first scheduler. Only the supervisor has it.
    fork: Fork | None = None
    role: str = "supervisor"
    group: WorkerGroup | None = None
    nonce: str = ""
    mark: str = ""
    # The descriptors of the child's `Channel`, its `SharedState`, and its file for stacks.
    channel: int = -1
    shared: int = -1
    stacks: int = -1
    # The descriptors of the `Journal` of a child that runs jobs.
    journal: tuple[int, ...] = ()
    # The descriptor of the real standard error, if the child starts with a stand-in.
    stderr: int | None = None

    @classmethod
    def received(cls) -> "ChildConfig | None":
        if not os.environ.pop(_VARIABLE, None):
            return None
        try:
            config: ChildConfig = pickle.loads(sys.stdin.buffer.read())
        except (ImportError, AttributeError) as error:
            message = "This child's supervisor runs another release of djbus. Restart runbus."
            raise BusError(message) from error
        return config

    @classmethod
    def received_by_fork(cls, descriptors: list[int]) -> "ChildConfig":
        """Also gives the fork the standard input and the environment of a fresh child."""
        config_file, channel, shared, stacks, host_lock = descriptors
        os.dup2(config_file, 0)
        with os.fdopen(config_file, "rb") as file:
            config: ChildConfig = pickle.load(file)
        os.environ[_LINEAGE] = _lineage(config.mark)
        return replace(config, channel=channel, shared=shared, stacks=stacks, host_lock=host_lock)


class Child:
    """The parent's end of a child process."""

    def __init__(
        self,
        config: ChildConfig,
        role: str,
        group: WorkerGroup | None = None,
        startup_output: int | None = None,
    ) -> None:
        nonce, self._mark = new_nonce(), config.host_mark + secrets.token_hex(8)
        shared = SharedState.allocate(group.job_slots if group else 0)
        self._stacks, self._stacks_lock = nameless_file(), threading.Lock()
        self._collect_stacks_by, self._was_signalled = 0.0, False
        self.journal = () if role == "scheduler" else journal.allocate()
        ours, theirs = socket.socketpair()
        fork = config.fork if role == "scheduler" else None
        config = replace(
            config,
            fork=None,
            role=role,
            group=group,
            nonce=nonce,
            mark=self._mark,
            channel=theirs.fileno(),
            shared=shared,
            stacks=self._stacks,
            journal=self.journal,
            stderr=None if startup_output is None else os.dup(2),
        )
        borrowed = () if config.stderr is None else (config.stderr,)
        self.channel = Channel(ours)
        try:
            self.shared = SharedState(shared)
            # The child inherits the mask, so a signal to the group waits for its handlers.
            with posix.stop_signals_held(), os.fdopen(nameless_file(), "w+b") as config_file:
                pickle.dump(config, config_file)
                config_file.seek(0)
                passed = (theirs.fileno(), shared, self._stacks, config.host_lock)
                self.process: Fork | subprocess.Popen[bytes]
                if fork and fork.is_waiting and fork.poll() is None:
                    self.process = fork.start([config_file.fileno(), *passed])
                else:
                    marks = {_LINEAGE: _lineage(self._mark), _VARIABLE: "1"}
                    self.process = subprocess.Popen(
                        [*config.command, "--child", role],
                        stdin=config_file,
                        stderr=startup_output,
                        pass_fds=(*passed, *self.journal, *borrowed),
                        env=environment_for(config.command) | marks,
                    )
        except BaseException:
            self.close()
            raise
        finally:
            theirs.close()
            for descriptor in (shared, *borrowed):
                os.close(descriptor)
        self.name = process_name(self.process.pid, nonce)

    def kill(self) -> None:
        """Kill the child and every program that its jobs have started."""
        if self.process.poll() is None:
            self.kill_orphans(with_child=True)
        elif self._was_signalled:
            self.kill_orphans()
        self.process.wait()

    def kill_orphans(self, *, with_child: bool = False) -> None:
        # Imported here, since a worker starts faster without psutil.
        from djbus.runtime.process import orphans

        if with_child:
            orphans.kill_with_descendants(self.process.pid)
        orphans.kill_marked(_LINEAGE, self._mark, self.name)

    def close(self) -> None:
        self.channel.close()
        for file in self.journal:
            os.close(file)
        self.journal = ()
        with self._stacks_lock:
            os.close(self._stacks)
            self._stacks = -1

    def ask_for_stacks(self) -> stacks.Stacks | None:
        """The stacks of the child's jobs and threads, which it gives without coming to harm.

        None if it has not answered yet, as while a task holds the GIL. The request then stands,
        and a call soon after gets the answer.
        """
        with self._stacks_lock:
            shared, now = self.shared, time.monotonic()
            if self._stacks < 0 or not shared.ready:
                return stacks.Stacks({}, "")
            if not self._owes_stacks and now > self._collect_stacks_by:
                stacks.clear(self._stacks)
                shared.stack_requests += 1
                while self._owes_stacks and time.monotonic() < now + _STACKS_TIMEOUT:
                    time.sleep(0.01)
            if self._owes_stacks:
                self._collect_stacks_by = time.monotonic() + _STACKS_FRESH_FOR
                return None
            self._collect_stacks_by = 0
            return stacks.read(self._stacks, shared)

    def stacks(self) -> stacks.Stacks:
        """The last stacks of a child that is to be killed, even if a task holds the GIL.

        The signal that forces them out reads running threads without a lock, and can crash the
        child. So `kill` must follow.
        """
        if found := self.ask_for_stacks():
            return found
        with self._stacks_lock:
            # A stopped child would not handle the signal.
            if not self.is_stopped():
                self._was_signalled = True
                self.process.send_signal(stacks.DUMP_SIGNAL)
                time.sleep(_STACKS_TIMEOUT / 4)
            return stacks.read(self._stacks, self.shared)

    @property
    def _owes_stacks(self) -> bool:
        return self.shared.stack_replies != self.shared.stack_requests

    def is_stopped(self) -> bool:
        # Imported here, since a worker starts faster without psutil.
        import psutil

        try:
            return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def fatal_signal(self) -> str:
        code, names = self.process.returncode, {one.value: one.name for one in signal.Signals}
        return names.get(-code, f"signal {-code}") if code and code < 0 else ""

    def how_it_ended(self) -> str:
        if not (name := self.fatal_signal()):
            return f"exited with status {self.process.returncode}"
        hint = ", perhaps for using too much memory" if name == "SIGKILL" else ""
        return f"was killed by {name}{hint}"


def _lineage(mark: str) -> str:
    return f"{os.environ.get(_LINEAGE, '')} {mark}".strip()


def time_to_leave(settings: Settings) -> float:
    """The seconds that a worker may outlive its supervisor. They end well before its lease."""
    return settings.lease / 4


def end_with_programs(mark: str, owner: str) -> NoReturn:
    """End this child, and then the programs that its jobs have started.

    `exec` ends every thread first, so no task sees its program fail, and it keeps the programs
    as this process's children, so those without a mark are found too.
    """
    try:
        unmarked = environment_for(module_command()) | {_LINEAGE: ""}
        os.execve(sys.executable, _orphans_command(mark, owner, 0), unmarked)
    finally:
        os._exit(1)


@contextmanager
def orphans_killed_at_death(patience: float) -> Iterator[str]:
    """Gives a mark. Whatever bears it `patience` seconds after this process has died is killed.

    A shell waits for that, since an interpreter would take ten times the memory.
    """
    mark = secrets.token_hex(8)
    kill = _orphans_command(mark, f"supervisor {os.getpid()}", patience)
    try:
        with posix.stop_signals_held():
            shell = subprocess.Popen(
                ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _; exec "$@"', "djbus", *kill],
                stdin=subprocess.PIPE,
                env=environment_for(module_command()),
            )
    except OSError as error:
        logger.debug("Tasks' programs will be left if the supervisor is killed: %s", error)
        yield ""
        return
    with shell:
        try:
            yield mark
        finally:
            shell.kill()


def _orphans_command(mark: str, owner: str, patience: float) -> list[str]:
    script = str(Path(__file__).with_name("orphans.py"))
    return [sys.executable, "-P", script, _LINEAGE, mark, owner, str(patience)]


def environment_for(command: tuple[str, ...]) -> dict[str, str]:
    environment = dict(os.environ)
    if command == module_command():
        environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    return environment


def module_command() -> tuple[str, ...]:
    """The children's command if `runbus` was called from a script, which must not run again."""
    return (sys.executable, "-m", "django", "runbus")
