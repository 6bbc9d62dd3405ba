"""The demo from beginning to end, once it has a database."""

import secrets
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command

from scripts.demonstration import STOP_SIGNALS
from scripts.demonstration.customers import visits
from scripts.demonstration.tally import Tally
from scripts.demonstration.web import web_server
from scripts.demonstration.workers import Workers

USERNAME = "demo"


def run(seconds: float) -> None:
    print("Migrating the example shop")
    call_command("migrate", verbosity=0)
    password = create_login()
    token = settings.DJBUS["API_TOKEN"]
    tally = Tally()
    print("Starting runbus and the web server")
    with Workers() as workers, web_server() as url, stop_requests() as requests:
        print(
            f"\n  Bus     {url}/bus/\n"
            f"  Shop    {url}/\n"
            f"  Admin   {url}/admin/\n"
            f"  Login   {USERNAME} / {password}\n"
            f"  API     curl -H 'Authorization: Bearer {token}' {url}/bus/api/health\n"
            f"  Log     {workers.log}\n\n"
            "Customers are ordering. Some jobs fail on purpose. Ctrl-C stops everything.\n"
        )
        keep_busy(seconds, requests, workers, tally)
    print(f"\n{tally.table()}")


def create_login() -> str:
    password = secrets.token_hex(6)
    user, _ = User.objects.get_or_create(username=USERNAME)
    user.is_staff = user.is_superuser = True
    user.set_password(password)
    user.save()
    return password


@contextmanager
def stop_requests() -> Iterator[SimpleQueue[int]]:
    """Collect the stop signals, which as exceptions could land in the middle of a transaction."""
    requests: SimpleQueue[int] = SimpleQueue()
    previous = {
        number: signal.signal(number, lambda received, frame: requests.put(received))
        for number in STOP_SIGNALS
    }
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def keep_busy(seconds: float, requests: SimpleQueue[int], workers: Workers, tally: Tally) -> None:
    deadline = time.monotonic() + seconds
    for pause in visits():
        with suppress(Empty):
            requests.get(timeout=max(0, min(pause, deadline - time.monotonic())))
            return
        workers.keep_running()
        if time.monotonic() >= deadline:
            return
        if sys.stdout.isatty():
            # A line that wraps could not be drawn over.
            line = tally.line()[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", flush=True)
