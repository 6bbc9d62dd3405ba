import contextlib
import signal
import socket
import threading
from collections.abc import Callable, Iterator

from djbus.runtime.process import posix


class Waker:
    """Wakes a loop that waits on sockets, from another thread or from a signal."""

    def __init__(self) -> None:
        self._ear, self._rope = socket.socketpair()
        self._ear.setblocking(False)
        self._rope.setblocking(False)

    def fileno(self) -> int:
        return self._ear.fileno()

    def ring(self) -> None:
        # A full buffer means that it is ringing already.
        with contextlib.suppress(OSError):
            self._rope.send(b"\0")

    def silence(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._ear.recv(4096)

    def close(self) -> None:
        self._ear.close()
        self._rope.close()

    @contextlib.contextmanager
    def on_stop_signal(self, action: Callable[[], None]) -> Iterator[None]:
        """Call `action` and ring at SIGTERM, Ctrl-C and SIGHUP. Only the main thread can hear."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        heard: set[int] = set()

        def hear(number: int, _frame: object) -> None:
            # A closed terminal sends SIGHUP twice, and systemd may send it along with SIGTERM.
            is_another = number != posix.HANGUP and bool(heard - {posix.HANGUP})
            if not heard or is_another:
                action()
            heard.add(number)

        handlers = {one: signal.signal(one, hear) for one in posix.stop_signals()}
        former = signal.set_wakeup_fd(self._rope.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(former)
            for one, handler in handlers.items():
                signal.signal(one, handler)
