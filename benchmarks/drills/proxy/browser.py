"""An EventSource, as a thread."""

import secrets
import socket
import threading
import time
import zlib
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse

from benchmarks.drills.proxy.servers import Site
from scripts.devdb.ports import HOST


class Browser(threading.Thread):
    """After an error page it tries again, as `{% djbus_script %}` has a page do."""

    def __init__(self, site: Site, url: str, user: str, cookie: str) -> None:
        super().__init__(daemon=True)
        self.site, self.user, self.page = site, user, secrets.token_hex(12)
        self._url = f"{url}{'&' if '?' in url else '?'}page={self.page}"
        self._headers = {"Cookie": cookie, "Accept": "text/event-stream", "Accept-Encoding": "gzip"}
        # The data of each message, and when it came.
        self.arrivals: list[tuple[str, float]] = []
        self.error_pages: list[int] = []
        self.connections = 0
        self._retry, self._closed = 1.0, threading.Event()
        self._socket: socket.socket | None = None
        self.start()

    @property
    def is_live(self) -> bool:
        return "Last-Event-ID" in self._headers

    @property
    def messages(self) -> list[str]:
        return [data for data, _ in self.arrivals]

    def drop(self) -> None:
        """Lose the connection, as on a poor network."""
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed.set()
        self.drop()

    def run(self) -> None:
        while not self._closed.is_set():
            connection = HTTPConnection(HOST, self.site.port)
            with suppress(OSError, HTTPException), closing(connection):
                connection.request("GET", self._url, headers=self._headers)
                self._socket, self.connections = connection.sock, self.connections + 1
                with connection.getresponse() as response:
                    if response.status == 200:
                        self._read(response)
                    else:
                        self.error_pages.append(response.status)
            self._closed.wait(self._retry)

    def _read(self, response: HTTPResponse) -> None:
        is_zipped = response.getheader("Content-Encoding") == "gzip"
        decode, rest = zlib.decompressobj(31).decompress if is_zipped else bytes, b""
        while chunk := response.read1():
            *events, rest = (rest + decode(chunk)).split(b"\n\n")
            for event in events:
                self._take(dict(line.partition(": ")[::2] for line in event.decode().split("\n")))

    def _take(self, fields: dict[str, str]) -> None:
        if "retry" in fields:
            self._retry = int(fields["retry"]) / 1000
        if "id" in fields:
            self._headers["Last-Event-ID"] = fields["id"]
        if fields.get("event", "djbus-mark") != "djbus-mark":
            self.arrivals.append((fields["data"], time.monotonic()))
