"""Events in real processes."""

import os
import signal
from collections import Counter

import djbus
from djbus.models import FailedEvent, FinishedJob, Job, PublishedEvent
from tests.project.models import Note
from tests.support.databases import connect, default_database
from tests.support.jobs import LEASE, all_ended
from tests.support.waiting import stays_true, wait_for

APPS = ["djbus", "tests.project", "shop"]
IMPORTS = """
import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note
"""
FOUR = """
@djbus.subscribe("#")
def plain(event):
    Ledger().record("start", "plain")

@djbus.subscribe("#")
async def coroutine(event):
    Ledger().record("start", "coroutine")

@djbus.subscribe("#")
def slow(event):
    Ledger().record("start", "slow")
    Ledger().hold("slow")

@djbus.subscribe("#", backoff=0)
def flaky(event):
    Ledger().record("start", "flaky")
    assert djbus.current_job().attempt > 1
"""
ATOMIC = """
@djbus.subscribe("paid", atomic=True)
def book(event):
    Note.objects.create(text=event.id)
    djbus.publish("booked", event.id)
    Ledger().record("start", "book")
    Ledger().hold("book")
"""
ORDERED = """
@djbus.subscribe("boxed", ordered=djbus.Ordered())
def record(event):
    Ledger().record("start", event.payload)
"""
ROUTER = """
class KeepOut:
    def allow_migrate(self, db, app_label, **hints):
        return db == "jobs" if app_label == "djbus" else None
"""


def code(subscribers):
    return {"shop/__init__.py": "", "shop/subscribers.py": IMPORTS + subscribers}


def test_each_subscriber_has_its_own_attempts_whoever_publishes(site, ledger):
    shop = site(INSTALLED_APPS=APPS, code=code(FOUR), DJBUS={"LEASE": LEASE})
    script = """
import sys, django, djbus
django.setup()
assert "shop.subscribers" not in sys.modules
djbus.publish("before.any.runbus")
"""
    assert shop.start("-c", script).wait() == 0

    shop.runbus("--processes", "2").registered(workers=2)

    once = {"plain": 1, "coroutine": 1, "slow": 1, "flaky": 2}
    wait_for(lambda: Counter(ledger.started()) == once)
    stays_true(lambda: Counter(ledger.started()) == once, LEASE * 1.5)
    ledger.release("slow")
    all_ended()
    assert FailedEvent.objects.get().task == "shop.subscribers.flaky"

    djbus.publish("from.a.project.without.them")
    all_ended()
    assert Counter(ledger.started()) == {name: 2 * runs for name, runs in once.items()}


def test_atomic_handler_has_its_effects_once_under_kill_9(site, ledger):
    site(INSTALLED_APPS=APPS, code=code(ATOMIC)).runbus().registered()
    identity = djbus.publish("paid")

    [first] = wait_for(ledger.starts)
    os.kill(first.pid, signal.SIGKILL)
    wait_for(lambda: len(ledger.starts()) == 2)
    ledger.release("book")
    all_ended()

    assert Note.objects.get().text == identity
    assert PublishedEvent.objects.filter(topic="booked").count() == 1
    assert FinishedJob.objects.get().outcome == "succeeded"


def test_outbox_is_set_up_late_and_survives_a_crash_between_the_databases(
    site, ledger, empty_database
):
    own = empty_database()

    def project(*routers):
        return site(
            INSTALLED_APPS=APPS,
            code={**code(ORDERED), "shop/routers.py": ROUTER},
            DATABASES={"default": own, "jobs": default_database()},
            DATABASE_ROUTERS=[*routers, "shop.routers.KeepOut"],
            DJBUS={"DATABASE": "jobs", "LEASE": LEASE},
        )

    project().manage("migrate")
    shop = project("djbus.Router")
    shop.shell("""
        import djbus
        from django.core.management import call_command
        call_command("migrate")
        djbus.publish_many((("boxed", n) for n in range(20)), using="default")
    """)

    with connect(own, autocommit=False) as session:
        tables = session.execute("SELECT tablename FROM pg_tables WHERE tablename LIKE 'djbus%'")
        assert tables.fetchall() == [("djbus_outboxevent",)]
        # The relay can read these rows, and not delete them.
        session.execute("SELECT FROM djbus_outboxevent FOR UPDATE")
        host = shop.runbus("--only", "scheduler")
        wait_for(lambda: Job.objects.count() == 20)
        host.kill()
        session.execute("""
            INSERT INTO djbus_outboxevent
                (event_id, topic, published_at, payload, headers, labels, subscribers)
            VALUES ('last', 'boxed', now(), '20', '{}', '{}', '{}')
        """)
    with connect(own) as session:
        pending = "SELECT count(*) FROM djbus_outboxevent"
        assert session.execute(pending).fetchone() == (21,)

        assert shop.runbus("--burst", "--only", "workers").wait() == 0

        assert session.execute(pending).fetchone() == (0,)
    assert ledger.started() == list(range(21))


def test_burst_runs_its_jobs_and_then_fails_if_an_outbox_cannot_be_read(site, ledger):
    shop = site(
        INSTALLED_APPS=APPS,
        DATABASES={"default": default_database(NAME="no_such_shop"), "jobs": default_database()},
        DJBUS={"DATABASE": "jobs", "LEASE": LEASE},
        code=code(ORDERED),
    )
    shop.shell("import djbus; djbus.publish('boxed', 7)")

    host = shop.runbus("--burst")

    assert host.wait() == 1
    assert "Events may be left in the outbox of 'default'" in host.log.splitlines()[-1]
    assert ledger.started() == [7]
