"""Signals and the process title. `runbus` runs only on Unix."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Iterator

import setproctitle

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PR_SET_PDEATHSIG = 1


def stop_signals() -> list[signal.Signals]:
    """The signals that ask for a drain. SIGHUP is left out where `nohup` has it ignored."""
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [one for one in _STOP_SIGNALS if not (is_nohup and one == signal.SIGHUP)]


def hold_stop_signals(*, held: bool) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, _STOP_SIGNALS)


@contextlib.contextmanager
def stop_signals_held() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_with_parent(*, at_once: bool = True) -> None:
    """Have Linux kill this child when its parent ends, even while a task holds the GIL.

    Without `at_once`, and on other systems, the child exits when it finds its channel closed.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if at_once else 0)


def release_free_memory() -> None:
    """Have glibc give back what start-up has freed, which it would keep for good."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def give_forks_ordinary_signals() -> None:
    """With the inherited handlers, terminating a task's fork would drain its worker instead."""

    def reset() -> None:
        signal.set_wakeup_fd(-1)
        for one in stop_signals():
            signal.signal(one, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hold_stop_signals(held=False)

    os.register_at_fork(
        before=lambda: hold_stop_signals(held=True),
        after_in_parent=lambda: hold_stop_signals(held=False),
        after_in_child=reset,
    )


def set_title(text: str) -> None:
    # Without SPT_NOENV the title overwrites the environment, which /proc then shows as blank.
    os.environ.setdefault("SPT_NOENV", "1")
    setproctitle.setproctitle(f"djbus {text}")
