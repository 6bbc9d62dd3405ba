"""The socket over which a parent sends hints to a child. It closes when either of them ends."""

import contextlib
import socket
import threading

from djbus.store.hints import Hints


class Channel:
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
        hints = Hints()
        for line in lines:
            hints.merge(Hints.decode(line.decode()))
        return hints if data else None

    def close(self) -> None:
        with self._lock:
            self.socket.close()
