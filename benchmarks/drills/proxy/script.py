"""What the browsers of all sites go through, side by side."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import groupby
from statistics import median

from django.contrib.auth.models import User
from django.test import Client

import djbus
from benchmarks.drills.findings import Findings
from benchmarks.drills.proxy import api_calls
from benchmarks.drills.proxy.browser import Browser
from benchmarks.drills.proxy.servers import READ_TIMEOUT, Server, Site
from benchmarks.exceptions import TrialError
from benchmarks.report import Table, milliseconds
from scripts.devdb.ports import HOST

# A message that a proxy buffers comes with the 15 s keep-alive at the soonest.
SOON = 5
PATIENCE = 60
# Open streams for each front, which is far more than any server has threads.
CROWD = 20

PROMPT = f"A lone message arrives within {SOON} s."
ORDER = "Each message arrives once and in order, across reconnects and reloads."
AUDIENCE = "`to=` and `exclude=` hold, both live and for a browser that catches up."
RELOAD = "No reload of nginx or gunicorn gives a stream an error page."
IDLE = f"An idle stream outlives nginx's timeout of {READ_TIMEOUT} s."
PAGES = f"With {2 * CROWD} more streams open on a server, a page takes under {SOON} s."
API = "The API and MCP answer with the token, and never without."


class Script:
    def __init__(self, nginx: Server, sites: list[Site]) -> None:
        self._nginx, self._sites, self._began = nginx, sites, time.monotonic()
        self._users = {name: User.objects.create_user(name) for name in ("ann", "bob")}
        self._cookies = {name: _log_in(user) for name, user in self._users.items()}
        self.findings: Findings = {
            promise: [] for promise in (PROMPT, ORDER, AUDIENCE, RELOAD, IDLE, PAGES, API)
        }
        self._delays: dict[Site, list[float]] = defaultdict(list)
        self._page_times: dict[Site, list[float]] = defaultdict(list)
        self._room: list[Browser] = []
        # Every message of the room, with the browsers that it is not for.
        self._sent: dict[str, list[Browser]] = {}

    def play(self) -> None:
        self._wait("the servers", lambda: all(map(self._worker_of, self._sites)))
        self._room = self._open("room", ["ann", "ann", "bob"], self._sites)
        self._say("lone messages")
        for _ in range(3):
            self._send_alone()
        self._say("to= and exclude=")
        self._address()
        for browser in self._room:
            browser.drop()
        self._address()
        self._say("the web servers reload")
        self._reload_servers()
        idle, idle_since = self._open("idle", ["bob"], self._sites), time.monotonic()
        self._say("nginx reloads")
        self._nginx.reload()
        self._chat(2)
        self._say("a crowd")
        # One server has it at a time, since they all share this machine's cores.
        for _, sites in groupby(self._sites, lambda site: site.server):
            self._crowd(list(sites))
        self._say("the API and MCP")
        with ThreadPoolExecutor(len(self._sites)) as pool:
            for found in pool.map(list, map(api_calls.breaches, self._sites)):
                self.findings[API] += found
        self._say("browsers reconnect, until the idle streams are past the timeout")
        while True:
            # The others stay until their server ends the response.
            for browser in self._room[::3]:
                browser.drop()
            self._chat(2)
            if time.monotonic() > idle_since + READ_TIMEOUT + 2:
                break
        self._check_idle(idle)
        self._check_room()

    def figures(self) -> Table:
        rows = [
            [str(site), *(milliseconds(median(of[site] or [SOON])) for of in times)]
            for site in self._sites
            for times in [(self._delays, self._page_times)]
        ]
        return Table("Medians", ["site", "a lone message", "a page beside the crowd"], rows)

    def _open(self, stream: str, users: list[str], sites: list[Site]) -> list[Browser]:
        # Every user has the same address, so a cache could mix them up.
        url = djbus.stream(stream).url()
        opened = [Browser(site, url, user, self._cookies[user]) for site in sites for user in users]
        _within(3 * SOON, lambda: all(one.is_live for one in opened))
        return opened

    def _send(self, **options: object) -> str:
        self._sent[text := f"message {len(self._sent)}"] = []
        djbus.stream("room").send(text, **options)
        return text

    def _send_alone(self) -> None:
        began, text = time.monotonic(), self._send()
        _within(SOON, lambda: all(text in one.messages for one in self._room))
        for browser in self._room:
            if arrived := dict(browser.arrivals).get(text):
                self._delays[browser.site].append(arrived - began)
            else:
                self.findings[PROMPT].append(f"{browser.site}: {text} did not come in time.")

    def _address(self) -> None:
        for name, user in self._users.items():
            self._sent[self._send(to=user)] = [one for one in self._room if one.user != name]
        for speaker in self._room[::3]:
            self._sent[text := f"message {len(self._sent)}"] = [speaker]
            if self._request(speaker.site, "/say", text, {"Djbus-Page": speaker.page}) is None:
                raise TrialError(f"{speaker.site} did not take a POST.")

    def _chat(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._send()
            time.sleep(0.1)

    def _reload_servers(self) -> None:
        def are_new() -> bool:
            self._chat(0.3)
            return all(self._worker_of(site) not in (None, old[site]) for site in self._sites)

        old = {site: self._worker_of(site) for site in self._sites}
        with ThreadPoolExecutor(len(self._sites)) as pool:
            reloads = [pool.submit(server.reload) for server in {one.server for one in old}]
            self._wait("new workers", are_new)
        for reload in reloads:
            reload.result()

    def _crowd(self, sites: list[Site]) -> None:
        crowd = self._open("crowd", ["bob"] * CROWD, sites)
        for site in sites * 3:
            began, worker = time.monotonic(), self._worker_of(site)
            self._page_times[site].append(taken := time.monotonic() - began)
            if not worker or taken > SOON:
                self.findings[PAGES].append(f"{site}: a page failed or took {taken:.1f} s.")
        for browser in crowd:
            if not browser.is_live:
                self.findings[PAGES].append(f"{browser.site}: a stream was never served.")
            browser.close()

    def _check_idle(self, idle: list[Browser]) -> None:
        djbus.stream("idle").send("at last")
        _within(SOON, lambda: all(one.messages for one in idle))
        for one in idle:
            was_cut = one.site.server.is_asgi and one.connections > 1
            if was_cut or one.messages != ["at last"]:
                breach = f"{one.site}: it got {one.messages} over {one.connections} connections."
                self.findings[IDLE].append(breach)
            one.close()

    def _check_room(self) -> None:
        last = self._send()
        _within(3 * SOON, lambda: all(last in one.messages for one in self._room))
        for one in self._room:
            one.close()
            owed = [text for text, left_out in self._sent.items() if one not in left_out]
            if leaked := set(one.messages) & (self._sent.keys() - owed):
                self.findings[AUDIENCE].append(f"{one.site}: {one.user} got {sorted(leaked)}.")
            if (got := [text for text in one.messages if text not in leaked]) != owed:
                breach = f"{one.site}: {len(got)} messages differ from the {len(owed)} owed."
                self.findings[ORDER].append(breach)
            if one.error_pages and one.site.server.name != "uvicorn":
                self.findings[RELOAD].append(f"{one.site}: it got {one.error_pages}.")
        self._say(f"{len(self._sent)} messages were sent to {len(self._room)} browsers")

    def _worker_of(self, site: Site) -> str | None:
        return self._request(site, "/whoami", None, {"Cookie": self._cookies["ann"]})

    def _request(
        self, site: Site, path: str, body: str | None, headers: dict[str, str]
    ) -> str | None:
        connection = HTTPConnection(HOST, site.port, timeout=PATIENCE)
        with suppress(OSError, HTTPException), closing(connection):
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        return None

    def _wait(self, what: str, condition: Callable[[], bool]) -> None:
        if not _within(PATIENCE, condition):
            raise TrialError(f"It waited {PATIENCE} s for {what}.")

    def _say(self, message: str) -> None:
        sys.stderr.write(f"{time.monotonic() - self._began:6.1f} s  {message}\n")


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds


def _log_in(user: User) -> str:
    (client := Client()).force_login(user)
    return f"sessionid={client.cookies['sessionid'].value}"
