"""`python -m benchmarks.delay_proxy PORT TO SECONDS`: a loopback proxy that delays each request.

Bytes in flight overlap, as on a wire, so a long request is delayed once and not for each packet.
"""

import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from urllib.parse import urlsplit

from benchmarks.workers import Workers

HOST = "127.0.0.1"


@contextmanager
def running(url: str, delay: float) -> Iterator[str]:
    """Yield the URL of the same database, by way of the proxy."""
    from scripts.devdb.ports import free_port

    parts, port = urlsplit(url), free_port()
    command = [sys.executable, "-m", __name__, str(port), str(parts.port), str(delay)]
    with Workers([command]) as proxy:
        proxy.await_port(port, "the proxy")
        yield parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()


def _read(source: socket.socket, in_flight: SimpleQueue[tuple[float, bytes]]) -> None:
    with suppress(OSError):
        while data := source.recv(2**18):
            in_flight.put((time.monotonic(), data))
    in_flight.put((0, b""))


def _deliver(
    in_flight: SimpleQueue[tuple[float, bytes]], target: socket.socket, delay: float
) -> None:
    with suppress(OSError):
        for sent_at, data in iter(in_flight.get, (0, b"")):
            time.sleep(max(sent_at + delay - time.monotonic(), 0))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**18):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def serve(port: int, to: int, delay: float) -> None:
    with socket.create_server((HOST, port)) as listener:
        while True:
            client, server = listener.accept()[0], socket.create_connection((HOST, to))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests: SimpleQueue[tuple[float, bytes]] = SimpleQueue()
            for target, *args in (
                (_read, client, requests),
                (_deliver, requests, server, delay),
                (_copy, server, client),
            ):
                threading.Thread(target=target, args=args, daemon=True).start()


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
