"""The sockets on which a loop waits: a `Waker`, and the `Channel` to a parent or a child."""

import contextlib
import selectors
import signal
import socket
import threading
from collections.abc import Callable, Iterator

from djbus.runtime.process import posix
from djbus.store.hints import Hints


class Waker:
    """Wakes the loop from another thread or from a signal."""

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
    def on_stop_signal(
        self, action: Callable[[int], None], *, until_exit: bool = False
    ) -> Iterator[None]:
        """At SIGTERM, Ctrl-C or SIGHUP, call `action` and wake. Only the main thread can do so.

        With `until_exit` they are ignored afterwards, so that a repeat cannot spoil a clean exit.
        """
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(number: int, _frame: object) -> None:
            action(number)

        handlers = {one: signal.signal(one, handle) for one in posix.stop_signals()}
        former = signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(former)
            for one, handler in handlers.items():
                signal.signal(one, signal.SIG_IGN if until_exit else handler)


class Channel:
    """Carries hints from a parent to its child. It closes when either of them ends."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._lock = threading.Lock()
        self._unsent = self._unread = b""

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, hints: Hints) -> None:
        """Never blocks: a child that is not reading misses the hint, and polls."""
        with self._lock, contextlib.suppress(OSError):
            self._unsent = self._unsent or f"{hints.encode()}\n".encode()
            self._unsent = self._unsent[self.socket.send(self._unsent, socket.MSG_DONTWAIT) :]

    def receive(self) -> Hints | None:
        """What has arrived, once the socket is readable; None if the other end is gone."""
        try:
            data = self.socket.recv(2**16)
        except ConnectionError:
            return None
        *lines, self._unread = (self._unread + data).split(b"\n")
        hints = Hints.decode(lines[0].decode()) if lines else Hints()
        for line in lines[1:]:
            hints.merge(Hints.decode(line.decode()))
        return hints if data else None

    def close(self) -> None:
        with self._lock:
            self.socket.close()
