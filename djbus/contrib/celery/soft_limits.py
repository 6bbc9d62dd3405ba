"""`soft_time_limit`: raising `SoftTimeLimitExceeded` inside a task that is still running."""

import ctypes
import signal
import threading
from collections.abc import Callable
from typing import Any

from celery.exceptions import SoftTimeLimitExceeded

from djbus.tasks.execution.slot import close_unusable


def call_within(seconds: float, function: Callable[[], Any]) -> Any:
    """The main thread gets a signal, as under prefork, which also ends a sleep or a socket's wait.

    Another thread sees the error only once it runs Python again.
    """
    thread, lock = threading.get_ident(), threading.Lock()
    by_signal = thread == threading.main_thread().ident and hasattr(signal, "pthread_kill")
    is_running, has_fired = True, False

    def on_signal(*_: object) -> None:
        if is_running:
            raise SoftTimeLimitExceeded

    def fire() -> None:
        nonlocal has_fired
        with lock:
            has_fired = is_running
            if is_running and by_signal:
                signal.pthread_kill(thread, signal.SIGUSR1)
            elif is_running:
                error = ctypes.py_object(SoftTimeLimitExceeded)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)

    timer = threading.Timer(seconds, fire)
    timer.daemon = True
    earlier = signal.signal(signal.SIGUSR1, on_signal) if by_signal else None
    try:
        try:
            timer.start()
            return function()
        finally:
            with lock:
                is_running = False
    finally:
        is_running = False
        timer.cancel()
        if has_fired:
            # This also gives a signal that is on its way the time to reach `on_signal`.
            timer.join()
            close_unusable()
        if by_signal:
            signal.signal(signal.SIGUSR1, signal.SIG_DFL if earlier is None else earlier)
