"""Undoing what a job on the main thread did to the process's signals."""

import faulthandler
import importlib
import signal
from typing import Any

from djbus.runtime.process.stacks import DUMP_SIGNAL

_SIGNALS = sorted(signal.valid_signals())
_TIMERS = {signal.SIGVTALRM: signal.ITIMER_VIRTUAL, signal.SIGPROF: signal.ITIMER_PROF}
# The public function makes an enum of each handler, which for all signals costs more than a job.
_handler_of = importlib.import_module("_signal").getsignal


class SignalState:
    """The handlers, mask and wake-up descriptor that the main thread has as this is made."""

    def __init__(self, stacks_file: int) -> None:
        self._stacks_file = stacks_file
        self._handlers: list[Any] = list(map(_handler_of, _SIGNALS))
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        self._wakeup = signal.set_wakeup_fd(-1)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)

    def restore(self) -> None:
        try:
            self._restore()
        except BaseException:  # noqa: BLE001
            # A handler that the job left may raise at any point until it has been replaced.
            self._restore()

    def _restore(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        # A signal that the job held back goes to the job's own handler.
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        if (handlers := list(map(_handler_of, _SIGNALS))) == self._handlers:
            return
        for number, left, own in zip(_SIGNALS, handlers, self._handlers, strict=True):
            if left != own:
                if number in _TIMERS:
                    signal.setitimer(_TIMERS[number], 0)
                # None stands for a handler that C code installed, which Python cannot put back.
                signal.signal(number, signal.SIG_DFL if own is None else own)
        self._handlers = list(map(_handler_of, _SIGNALS))
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        faulthandler.unregister(DUMP_SIGNAL)
        faulthandler.register(DUMP_SIGNAL, self._stacks_file, all_threads=True)
