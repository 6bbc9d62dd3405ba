"""Telling whether a job failed because the signal that stops its worker ended its subprocess."""

import functools
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextvars import ContextVar
from time import monotonic, sleep
from types import ModuleType
from typing import Any

from djbus.exceptions import Retry
from djbus.store.claims import Claim
from djbus.tasks.execution import blame
from djbus.tasks.execution.current_job import running, stop_flags

_STOP_SIGNALS = [getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGINT", "SIGHUP")]
# A shell adds 128 to the signal's number. ffmpeg and ssh catch the signal, and exit with 255.
_STOPPED = (*(-one for one in _STOP_SIGNALS), *(128 + one for one in _STOP_SIGNALS), 255)
# A signal to a whole group of processes may reach a subprocess this long before its worker.
_SIGNAL_LAG = 0.5
# Without a telling exit status most failures are the job's own, so they are held up for less.
_SHORT_LAG = 0.1
_POLL = 0.01

# The ids of the running jobs that have started a subprocess before any stop signal.
parents: set[int | str] = set()
# The failed items of a chunk share one wait for the signal, which begins at this time.
_failed_at: ContextVar[float] = ContextVar("djbus_failed_at", default=0.0)


def watch() -> None:
    """Note the jobs that start one, since neither `os.system` nor a library need leave a trace.

    An audit hook would see them too, but it makes `copy.deepcopy` twice as slow in every job.
    """
    os.register_at_fork(before=_note_start)
    subprocess.Popen.__init__ = _noting(subprocess.Popen.__init__)  # type: ignore[method-assign]
    system, noting_system = os.system, _noting(os.system)
    # Besides `os` itself, this finds the modules that have run `from os import system`.
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get("system") is system:
            vars(module)["system"] = noting_system


def _noting(start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def noted(*args: Any, **kwargs: Any) -> Any:
        _note_start()
        return start(*args, **kwargs)

    return noted


def _note_start() -> None:
    flags = stop_flags.current
    if (job := running.get()) and not (flags and flags.stopping):
        parents.update(one.id for one in job.members or (job,))


def was_cut_off(claim: Claim, error: BaseException) -> bool:
    """A program may catch the signal and exit with any status, so having started one is enough."""
    if (flags := stop_flags.current) is None:
        return False
    is_evident = _shows_stop_signal(error)
    if not is_evident and (claim.id not in parents or isinstance(error, Retry)):
        return False
    _failed_at.set(_failed_at.get() or monotonic())
    give_up_at = _failed_at.get() + (_SIGNAL_LAG if is_evident else _SHORT_LAG)
    while not flags.stopping and monotonic() < give_up_at:
        sleep(_POLL)
    return bool(flags.stopping)


def _shows_stop_signal(error: BaseException) -> bool:
    """Whether a stop signal ended a subprocess that the error names, or that its frames hold."""
    for one in blame.with_causes(error):
        if isinstance(one, BrokenExecutor):
            return True
        frames = traceback.walk_tb(one.__traceback__)
        held = [value for frame, _ in frames for value in list(frame.f_locals.values())]
        if any(_exit_status(value) in _STOPPED for value in (one, *held)):
            return True
    return False


def _exit_status(value: object) -> object:
    """Only the standard library's objects are asked, since another's attribute may run code."""
    for kind in type(value).__mro__:
        if kind.__module__ in ("subprocess", "asyncio.subprocess"):
            return getattr(value, "returncode", None)
    return None
