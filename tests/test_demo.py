"""`./scripts/demo`, past the step that makes its virtual environment."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import psutil
import pytest

from scripts.devdb.folders import CLONE
from tests.scripts.processes import alive
from tests.support.waiting import PATIENCE, wait_for

STATES = {
    "Ready",
    "Scheduled",
    "Running",
    "Retrying",
    "Succeeded",
    "Cancelled",
    "Discarded",
    "Dead",
}
# Seconds between two loads of a page. Without the pause, the web server would take a whole core.
RELOAD = 0.5


class Demo:
    def __init__(self, output, *arguments):
        self.output = output
        environment = dict(os.environ)
        environment.pop("DJBUS_DATABASE_URL", None)
        with output.open("w") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "scripts.demonstration", *arguments],
                cwd=CLONE,
                env=environment,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )

    def printed(self, label):
        def find():
            ended = self.process.poll() is not None
            match = re.search(rf"^  {label} +(.+)\n", self.output.read_text(), re.MULTILINE)
            assert match or not ended, self.output.read_text()
            return match

        return wait_for(find, timeout=3 * PATIENCE)[1]

    def family(self):
        self.printed("Shop")
        return psutil.Process(self.process.pid).children(recursive=True)

    def supervisors(self):
        children = psutil.Process(self.process.pid).children()
        return [one for one in children if re.search("runbus|supervisor", " ".join(one.cmdline()))]

    def exits_cleanly(self):
        assert self.process.wait(PATIENCE) == 0, self.output.read_text()
        assert "Traceback" not in self.output.read_text()


class Browser:
    def __init__(self):
        self.opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())

    def get(self, url, data=None):
        with self.opener.open(url, data, timeout=PATIENCE) as response:
            self.url = response.url
            return response.read().decode()

    def wait_for(self, text, url):
        wait_for(lambda: text in self.get(url), 2 * PATIENCE, RELOAD)

    def submit(self, url, **fields):
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get(url))[1]
        return self.get(self.url, urlencode({**fields, "csrfmiddlewaretoken": token}).encode())


@pytest.fixture
def start(tmp_path):
    demos = []

    def start(*arguments):
        demos.append(Demo(tmp_path / "output", *arguments))
        return demos[-1]

    yield start
    for demo in demos:
        demo.process.kill()
        demo.process.wait()
        (CLONE / ".dev" / f"demo-{demo.process.pid}.log").unlink(missing_ok=True)


def listening_hosts(processes):
    hosts = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            sockets = process.net_connections()
            hosts |= {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    return hosts


def test_timed_run_stops_by_itself_and_prints_what_ran(start):
    demo = start("--seconds", "5")
    family = demo.family()

    demo.exits_cleanly()

    _, failed_attempts, dead, unfinished = map(int, demo.printed("fulfil_order").split())
    assert int(demo.printed("send_letter").split()[0]) > 0
    assert unfinished > 0
    assert failed_attempts > dead > 0
    wait_for(lambda: not alive(family))


def test_shop_works_until_ctrl_c_which_leaves_nothing_running(start):
    demo = start()
    shop = demo.printed("Shop")
    browser = Browser()

    assert "--accent" in browser.get(f"{shop}static/shop/shop.css")
    storefront = f"{shop}stores/stationery/"
    notebook = re.search(r'value="(\d+)">Dotted notebook', browser.get(storefront))[1]
    browser.submit(storefront, product=notebook, quantity=1, email="a@example.com", card="good")
    order = browser.url
    browser.wait_for("Packed. ", order)
    assert "Approved by the customer" in browser.submit(order)
    with pytest.raises(HTTPError, match="404") as refusal:
        browser.get(order.replace("stationery", "coffee"))
    refusal.value.close()

    username, password = demo.printed("Login").split(" / ")
    orders = f"{demo.printed('Admin')}shop/order/"
    assert "Select order to change" in browser.submit(orders, username=username, password=password)

    bus = demo.printed("Bus")
    assert "The accountant is on holiday" in browser.get(bus)
    shown = set()

    def every_state_was_shown():
        for state in STATES - shown:
            page = browser.get(f"{bus}jobs/?state={state}")
            shown.update(re.findall(r'class="bus-badge[^>]*>(\w+)<', page))
        return shown >= STATES

    wait_for(every_state_was_shown, timeout=2 * PATIENCE)

    # The second comes after the first, and is a command.
    wait_for(lambda: browser.get(f"{bus}deploy/").count("Ran on ") == 2, 2 * PATIENCE, RELOAD)
    browser.wait_for("had not ended", f"{bus}recurring/?key=reconcile")
    assert "(Europe/Berlin)" in browser.get(f"{bus}recurring/")

    listed = browser.get(f"{bus}batches/")
    assert "Catalogue of the roastery" in listed
    first = min(map(int, re.findall(r"batches/(\d+)/", listed)))
    browser.wait_for("is dead", f"{bus}batches/{first}/")
    for task in ("report_stock", "warn_buyer"):
        browser.wait_for('id="job-', f"{bus}jobs/?state=succeeded&task={task}")

    # Celery's beat entry has started a chord, whose body has run.
    browser.wait_for('id="job-', f"{bus}jobs/?state=succeeded&task=name_best_store")

    assert "Unrouted" in browser.get(f"{bus}events/?q=stock.low")
    browser.wait_for("Timeout", f"{bus}events/?state=dead")
    processes = browser.get(f"{bus}processes/")
    assert " / 100 jobs, " in processes
    assert "<b>Worker</b> async" in processes

    # The job has woken and slept, and its child has found the order through its store.
    browser.wait_for("Shipped, as parcel", order)

    token, health = re.fullmatch(r".*Bearer (\S+)' (\S+)", demo.printed("API")).groups()
    assert "verdict" in browser.get(Request(health, headers={"Authorization": f"Bearer {token}"}))

    # Stop on the dashboard ends runbus as this signal does.
    [supervisor] = demo.supervisors()
    supervisor.terminate()
    wait_for(lambda: "runbus ended with status 0" in demo.output.read_text())
    assert "Place an order" in browser.get(storefront)
    wait_for(lambda: len(demo.supervisors()) == 1 and demo.supervisors()[0].children())

    family = demo.family()
    assert listening_hosts([psutil.Process(demo.process.pid), *family]) == {"127.0.0.1"}
    log = Path(demo.printed("Log"))
    os.killpg(demo.process.pid, signal.SIGINT)

    demo.exits_cleanly()
    assert int(demo.printed("ship_order").split()[0]) > 0
    assert int(demo.printed("index_orders").split()[0]) > 0
    assert not log.exists()
    wait_for(lambda: not alive(family))


def test_killed_demo_leaves_nothing_running(start):
    demo = start()
    family = demo.family()
    assert len(family) > 3

    os.killpg(demo.process.pid, signal.SIGKILL)

    wait_for(lambda: not alive(family))
