"""A TCP proxy on loopback that does to PostgreSQL connections what bad networks do."""

import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

# A link keeps about this much of what its client sent first.
REMEMBERED = 2**20


@dataclass
class LostReply:
    to: bytes
    containing: bytes
    close: bool
    happened: threading.Event = field(default_factory=threading.Event)


class Link:
    """One client's connection."""

    def __init__(self, proxy, client, server):
        self.proxy, self.client, self.server = proxy, client, server
        self.application = None
        self.sent = bytearray()
        self.dropped = False
        self.closed = False
        self._request = b""
        self._answered = False
        self._freeze_at = None
        self._flowing = threading.Event()
        self._flowing.set()

    def freeze(self, at=None):
        """Holds all bytes until `thaw`: from now, or from the next request that contains `at`."""
        self._freeze_at = at
        if at is None:
            self._flowing.clear()

    def thaw(self):
        self._freeze_at = None
        self._flowing.set()

    def drop(self):
        """Discards all bytes from now on, and tells neither end."""
        self.dropped = True

    def close(self):
        self.closed = True
        self.thaw()
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def pump(self, source, target, inspect):
        with suppress(OSError):
            while data := source.recv(65536):
                inspect(data)
                self._flowing.wait()
                time.sleep(self.proxy.delay)
                if not self.dropped:
                    target.sendall(data)
        self._flowing.wait()
        if not self.dropped:
            self.close()

    def on_request(self, data):
        if self.application is None:
            named = re.search(rb"\0application_name\0([^\0]*)", data)
            self.application = named[1].decode() if named else ""
        if len(self.sent) < REMEMBERED:
            self.sent += data
        self._request = data if self._answered else self._request + data
        self._answered = False
        if self._freeze_at and self._freeze_at in self._request:
            self.freeze()
        for containing, happened in self.proxy.lost_requests:
            if not happened.is_set() and containing in data:
                happened.set()
                self.drop()
                self.close()

    def on_reply(self, data):
        self._answered = True
        for loss in self.proxy.losses:
            if not loss.happened.is_set() and loss.to in self._request and loss.containing in data:
                self.drop()
                loss.happened.set()
                if loss.close:
                    self.close()


class Proxy:
    def __init__(self, database):
        self._host, self._port = database["HOST"], int(database["PORT"] or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._links = []
        self.losses = []
        self.lost_requests = []
        # Seconds added in each direction.
        self.delay = 0
        self.database = {
            **database,
            "HOST": "127.0.0.1",
            "PORT": self._listener.getsockname()[1],
            "OPTIONS": {**database["OPTIONS"], "sslmode": "disable", "gssencmode": "disable"},
        }

    def links(self, application=None, *, sent=b""):
        """The working connections with that `application_name` that have sent those bytes."""
        return [
            link
            for link in self._links
            if not (link.closed or link.dropped)
            and application in (None, link.application)
            and sent in link.sent
        ]

    def lose_reply(self, *, to, containing=b"", close):
        """Loses the next such reply and its connection. Returns an event that is set by then."""
        self.losses.append(LostReply(to, containing, close))
        return self.losses[-1].happened

    def lose_request(self, containing):
        """The same for the next such request, which the server never gets."""
        self.lost_requests.append((containing, happened := threading.Event()))
        return happened

    def redirect(self, port):
        """New connections go to the server on that port, as after a failover."""
        self._port = port

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in self._links:
            link.close()

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            try:
                server = self._connect()
            except OSError:
                client.close()
                continue
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(self, client, server)
            self._links = [*(one for one in self._links if not one.closed), link]
            for route in ((client, server, link.on_request), (server, client, link.on_reply)):
                threading.Thread(target=link.pump, args=route, daemon=True).start()

    def _connect(self):
        if self._host.startswith("/"):
            server = socket.socket(socket.AF_UNIX)
            server.connect(f"{self._host}/.s.PGSQL.{self._port}")
        else:
            server = socket.create_connection((self._host, self._port))
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return server
