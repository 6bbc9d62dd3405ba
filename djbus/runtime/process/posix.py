"""What not every platform has. Nothing here is needed for djbus to be correct."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Iterator

import setproctitle

HANGUP: int | None = getattr(signal, "SIGHUP", None)
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, *([HANGUP] if HANGUP else []))
KILL = getattr(signal, "SIGKILL", 9)
# It makes a child write its stacks, even while a task holds the GIL.
DUMP: int | None = getattr(signal, "SIGUSR2", None)
_PR_SET_PDEATHSIG = 1


def stop_signals() -> list[int]:
    """Without SIGHUP where that is ignored, as `nohup` leaves it."""
    return [
        one for one in _STOP_SIGNALS if one != HANGUP or signal.getsignal(one) != signal.SIG_IGN
    ]


def hold_stop_signals(*, held: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, _STOP_SIGNALS)


@contextlib.contextmanager
def stop_signals_held() -> Iterator[None]:
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_with_parent() -> None:
    """The kernel then ends a child even while a task holds the GIL. Elsewhere its channel does."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, KILL)


def give_forks_ordinary_signals() -> None:
    """With the inherited handlers, terminating a task's fork would drain its worker instead."""

    def reset() -> None:
        signal.set_wakeup_fd(-1)
        for one in stop_signals():
            signal.signal(one, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hold_stop_signals(held=False)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: hold_stop_signals(held=True),
            after_in_parent=lambda: hold_stop_signals(held=False),
            after_in_child=reset,
        )


def kill_with_descendants(pid: int) -> None:
    """The process goes first, or its task would see a program fail and spend an attempt on that."""
    # Here, so that a worker does not import it as it starts.
    import psutil

    descendants = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    os.kill(pid, KILL)
    for descendant in descendants:
        with contextlib.suppress(psutil.Error):
            descendant.kill()


def set_title(text: str) -> None:
    # Otherwise it takes the room of the environment, which /proc then shows as blank.
    os.environ.setdefault("SPT_NOENV", "1")
    setproctitle.setproctitle(f"djbus {text}")
