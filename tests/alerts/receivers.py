"""Destinations for the tests of alerts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

told = []
gate = threading.Event()


def tell(alert):
    told.append(alert)


async def tell_later(alert):
    told.append(alert)


def hang(alert):
    gate.wait(30)


def take_nothing():
    pass


class Webhook(ThreadingHTTPServer):
    """A server on loopback that keeps what it accepts."""

    status = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/s3cr3t"
        self.accepted, self.requests = [], []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def of(self, code):
        return [one for one in self.accepted if one["code"] == code]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        if status == 200:
            self.server.accepted.append(json.loads(body))
        self.server.requests.append(self.headers)
        self.send_response(status)
        self.send_header("Location", self.server.url)
        self.end_headers()

    def log_message(self, *args):
        pass
