"""Asking the probes of a `runbus`."""

from contextlib import closing
from http.client import HTTPConnection

from scripts.devdb.ports import HOST, free_port


class Probe:
    """`runbus(*probe.flags)`, and then `probe("/readyz") == (200, "ok")`."""

    def __init__(self):
        self.port = free_port()
        self.flags = ("--health-port", self.port)

    def __call__(self, path):
        with closing(HTTPConnection(HOST, self.port, timeout=10)) as client:
            try:
                client.request("GET", path)
            except ConnectionRefusedError:
                return None
            response = client.getresponse()
            return response.status, response.read().decode().strip()

    def is_live(self):
        return self("/livez") == (200, "ok")

    def is_ready(self):
        return self("/readyz") == (200, "ok")
