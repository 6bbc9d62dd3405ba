"""A reader of server-sent events, by the rules that browsers follow."""

from http.client import HTTPConnection
from typing import NamedTuple

from tests.support.waiting import PATIENCE


class Event(NamedTuple):
    name: str
    data: str


class Parser:
    def __init__(self):
        self.last_id, self.events = None, []
        self._rest, self._name, self._data, self._id = b"", "", [], None

    def feed(self, chunk):
        text = (self._rest + chunk).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        *lines, self._rest = text.split(b"\n")
        for line in map(bytes.decode, lines):
            field, _, value = line.partition(":")
            value = value.removeprefix(" ")
            if not line:
                self.last_id = self._id
                if self._data and self._name != "djbus-mark":
                    self.events.append(Event(self._name or "message", "\n".join(self._data)))
                self._name, self._data = "", []
            elif field == "event":
                self._name = value
            elif field == "data":
                self._data.append(value)
            elif field == "id":
                self._id = value
        return self

    @property
    def data(self):
        return [event.data for event in self.events]


class Browser(Parser):
    def __init__(self, origin, url, headers=None):
        super().__init__()
        self.origin, self.url, self.headers = origin, url, headers or {}
        self.connect()

    def connect(self):
        self._rest, self._name, self._data = b"", "", []
        self._connection = HTTPConnection(self.origin.removeprefix("http://"), timeout=PATIENCE)
        resumed = {"Last-Event-ID": self.last_id} if self.last_id else {}
        self._connection.request("GET", self.url, headers={**self.headers, **resumed})
        self.response = self._connection.getresponse()

    def close(self):
        self.response.close()
        self._connection.close()

    def read(self):
        """False once the response has ended."""
        chunk = self.response.read1(2**16)
        self.feed(chunk)
        return bool(chunk)

    def until(self, condition):
        while not condition():
            assert self.read(), self.events[-5:]
        return self

    def live(self):
        return self.until(lambda: self.last_id is not None)

    def up_to(self, last):
        """The data of its events, once this is among them."""
        return self.until(lambda: last in self.data).data


def poll(client, url, last_id=None):
    """One response, as a WSGI server gives it."""
    response = client.get(url, headers={"Last-Event-ID": last_id} if last_id else {})
    assert (response.status_code, response.streaming) == (200, False)
    return Parser().feed(response.content)
