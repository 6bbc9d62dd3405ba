"""Waking a loop that waits on sockets, from another thread or from a signal."""

import contextlib
import selectors
import signal
import socket
import threading
from collections.abc import Callable, Iterator

from djbus.runtime.process import posix


class Waker:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def fileno(self) -> int:
        return self._reader.fileno()

    def wake(self) -> None:
        # A full buffer means that the loop has been woken already.
        with contextlib.suppress(OSError):
            self._writer.send(b"\0")

    def clear(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._reader.recv(4096)

    def wait(self, seconds: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self, selectors.EVENT_READ)
            selector.select(seconds)
        self.clear()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    @contextlib.contextmanager
    def on_stop_signal(self, action: Callable[[], None]) -> Iterator[None]:
        """At SIGTERM, Ctrl-C or SIGHUP, call `action` and wake. Only the main thread can do so."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        received: set[int] = set()

        def handle(number: int, _frame: object) -> None:
            # A closed terminal sends SIGHUP twice, and systemd may send it along with SIGTERM.
            is_another = number != signal.SIGHUP and bool(received - {signal.SIGHUP})
            if not received or is_another:
                action()
            received.add(number)

        handlers = {one: signal.signal(one, handle) for one in posix.stop_signals()}
        former = signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(former)
            for one, handler in handlers.items():
                signal.signal(one, handler)
