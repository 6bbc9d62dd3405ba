"""One web process with many browsers: how soon a message reaches all, and what each one costs."""

import asyncio
import gc
import resource
import sys
import time
from functools import partial
from statistics import median, quantiles
from typing import NamedTuple

from asgiref.sync import sync_to_async

import djbus
from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.trial import Trial
from benchmarks.workers import PATIENCE, Memory, Workers
from scripts.devdb.ports import HOST, free_port

CLIENTS = 2_000
MESSAGES = 100
EVERY = 0.25
# About the size of a table's row.
FILLING = "x" * 500
SLOWEST = 0.25


class Fan(NamedTuple):
    # For each message, the seconds from before its sending until the last client had it.
    delays: list[float]
    bytes_a_client: float


class Client(asyncio.Protocol):
    def __init__(self, url: str, cookie: str) -> None:
        self._request = f"GET {url} HTTP/1.1\r\nHost: testserver\r\nCookie: {cookie}\r\n\r\n"
        self.is_live = asyncio.Event()
        self.arrivals: list[tuple[int, float]] = []
        self._rest = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.write(self._request.encode())

    def data_received(self, data: bytes) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data: "):
                self.arrivals.append((int(line.split()[1]), time.monotonic()))
            elif line.startswith(b"id: "):
                self.is_live.set()


def measure(clients: int, messages: int, trial: Trial) -> Fan:
    # These need the settings, which only a trial's interpreter has.
    from django.contrib.auth.models import User
    from django.test import Client as Visitor

    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    user, visitor, port = User.objects.create_user("watcher"), Visitor(), free_port()
    visitor.force_login(user)
    cookie = f"sessionid={visitor.cookies['sessionid'].value}"
    make = partial(Client, djbus.stream("news").url(user=user), cookie)
    server = [sys.executable, "-m", "uvicorn", "benchmarks.project.asgi:application"]
    with Workers([[*server, f"--port={port}", "--log-level=warning"]]) as web:
        web.await_port(port, "the web server")
        return asyncio.run(_fan_out(make, port, web.family()[0].pid, clients, messages))


async def _fan_out(make: partial[Client], port: int, pid: int, count: int, messages: int) -> Fan:
    async def connect() -> Client:
        _, client = await asyncio.get_running_loop().create_connection(make, HOST, port)
        await asyncio.wait_for(client.is_live.wait(), PATIENCE)
        return client

    clients = [await connect()]
    alone = Memory.of([pid]).rss
    clients += await asyncio.gather(*(connect() for _ in range(count - 1)))
    # The browsers' own pauses are no part of the figure.
    gc.disable()
    sent = []
    for number in range(messages):
        await asyncio.sleep(EVERY)
        sent.append(time.monotonic())
        await sync_to_async(djbus.stream("news").send)(f"{number} {FILLING}")
    deadline = time.monotonic() + PATIENCE
    while any(len(one.arrivals) < messages for one in clients) and time.monotonic() < deadline:
        await asyncio.sleep(EVERY)
    if any([number for number, _ in one.arrivals] != list(range(messages)) for one in clients):
        raise TrialError("Not every client got every message once, in order.")
    delays = [max(one.arrivals[n][1] for one in clients) - began for n, began in enumerate(sent)]
    return Fan(delays, (Memory.of([pid]).rss - alone) / (count - 1))


def run(plan: Plan) -> Report:
    clients, entry = plan.size(CLIENTS), Entry("djbus", admin=True)
    if not (results := plan.measure([entry], partial(measure, clients, plan.size(MESSAGES)))):
        return Report([])
    fans = results[entry]
    middle = median(median(fan.delays) for fan in fans)
    p95 = median(quantiles(fan.delays, n=20)[-1] for fan in fans)
    memory = f"{median(fan.bytes_a_client for fan in fans) / 1024:,.0f} KiB"
    columns = ["clients", "until the last has it, median", "p95", "RSS for each client"]
    table = Table("Streams", columns, [[f"{clients:,}", *map(milliseconds, (middle, p95)), memory]])
    name, wanted = f"a message to {clients:,} clients", f"p95 under {SLOWEST * 1000:.0f} ms"
    return Report([table], [Target(name, wanted, milliseconds(p95), p95 < SLOWEST)])
