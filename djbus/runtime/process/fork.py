"""The first scheduler is a fork of its supervisor, so that the two share their imports' memory.

The fork is made before `runbus` has a thread, a connection or a signal handler of its own. It then
waits for what a fresh child would have been started with.
"""

import atexit
import fcntl
import gc
import logging
import os
import socket
import stat
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from djbus import private_apis
from djbus.runtime.process import posix

_MOST_DESCRIPTORS = 8


class Fork:
    """The parent's end. It has what `Child` uses of `subprocess.Popen`."""

    def __init__(self, pid: int, line: socket.socket) -> None:
        self.pid, self._line = pid, line
        self.returncode: int | None = None
        self.is_waiting = True

    def start(self, descriptors: Sequence[int]) -> "Fork":
        socket.send_fds(self._line, [b"\0"], descriptors)
        self._line.close()
        self.is_waiting = False
        return self

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def _reap(self, flags: int) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, flags)
            except ChildProcessError:
                # The project ignores SIGCHLD, so the status is lost.
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode


@contextmanager
def waiting(serve: Callable[[list[int]], None]) -> Iterator[Fork | None]:
    """Give a fork that calls `serve` once it is started, or None if a fork would not be safe."""
    if not _is_safe():
        yield None
        return
    ours, theirs = socket.socketpair()
    _flush()
    # The collector writes to every object that it visits, which would unshare their pages.
    gc.freeze()
    pid = None
    with theirs, posix.stop_signals_held():
        with suppress(OSError):
            pid = os.fork()
        if pid == 0:
            ours.close()
            _live(theirs, serve)
    fork = Fork(pid, ours) if pid else None
    try:
        yield fork
    finally:
        ours.close()
        if fork and fork.is_waiting:
            fork.wait()


def _is_safe() -> bool:
    """A thread of the project's would be missing in the fork, and its open files shared."""
    if not (sys.platform == "linux" and hasattr(os, "fork")):
        return False
    try:
        if len(list(Path("/proc/self/task").iterdir())) > 1:
            return False
        descriptors = [int(one.name) for one in Path("/proc/self/fd").iterdir()]
    except OSError:
        return False
    return all(_can_be_shared(one) for one in descriptors if one > 2)


def _can_be_shared(descriptor: int) -> bool:
    try:
        mode, flags = os.fstat(descriptor).st_mode, fcntl.fcntl(descriptor, fcntl.F_GETFL)
    except OSError:
        # This was the descriptor of the listing.
        return True
    is_log = stat.S_ISREG(mode) and bool(flags & os.O_APPEND)
    # Python's own descriptors are not inheritable, so such a one was left by whatever ran `runbus`.
    is_left_over = os.get_inheritable(descriptor) and not stat.S_ISSOCK(mode)
    return is_log or is_left_over or stat.S_ISCHR(mode)


def _live(line: socket.socket, serve: Callable[[list[int]], None]) -> NoReturn:
    """The fork never returns to its parent's callers, whose clean-up is not its own."""
    status = 1

    def leave() -> NoReturn:
        try:
            logging.shutdown()
            _flush()
        finally:
            os._exit(status)

    # The newest handler runs first, so the fork's own run and those of its parent do not.
    atexit.register(leave)
    try:
        with line:
            _, descriptors, _, _ = socket.recv_fds(line, 1, _MOST_DESCRIPTORS)
        if descriptors:
            serve(descriptors)
        status = 0
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else int(request.code is not None)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        private_apis.run_exit_handlers()
        leave()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
