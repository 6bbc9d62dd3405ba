"""What only a real worker shows: crashes, the end of a drain, and time limits."""

import os
import signal

from djbus.contrib.celery import Celery
from djbus.models import DeadJob, FinishedJob, Job
from tests.support.waiting import wait_for

CODE = {
    "shop/__init__.py": "from shop.celery import app",
    "shop/celery.py": """
        import os, signal, time

        from celery.exceptions import SoftTimeLimitExceeded
        from django.db import connection

        from djbus.contrib.celery import Celery

        app = Celery("shop")

        def note(name):
            from tests.project.ledger import Ledger

            Ledger().record("start", name)
            return len(Ledger().starts(name))

        @app.task(name="quick")
        def quick(n):
            with open("quick", "a") as file:
                print(n, file=file)
            if n == 250:
                os.kill(os.getpid(), signal.SIGKILL)

        def hang(name):
            if note(name) == 1:
                time.sleep(600)

        def lose_connection(name):
            if note(name) == 1:
                connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")

        for function in (hang, lose_connection):
            app.task(name=function.__name__)(function)
            app.task(name=f"{function.__name__}_late", acks_late=True)(function)

        @app.task(name="soft", soft_time_limit=0.1)
        def soft():
            try:
                time.sleep(600)
            except SoftTimeLimitExceeded:
                return "tidied"

        @app.task(name="hard", time_limit=0.1, autoretry_for=(Exception,))
        def hard(pause):
            while True:
                time.sleep(pause)
    """,
}


def ends():
    wait_for(lambda: not Job.objects.exists())
    dead = DeadJob.objects.values_list("task", "cause")
    return sorted([*dead, *FinishedJob.objects.values_list("task", "outcome")])


def test_nothing_runs_twice_without_acks_late_and_nothing_vanishes(site, ledger, tmp_path):
    shop = site(code=CODE, INSTALLED_APPS=["djbus", "shop"], DJBUS={"GRACE": 0.2, "DRAIN": 0.2})
    send = Celery(set_as_current=False).send_task
    shop.shell("from shop.celery import quick\nfor n in range(400): quick.delay(n)")
    host = shop.runbus("--processes", "1")

    assert ends() == [("quick", "interrupted"), *[("quick", "succeeded")] * 399]
    assert sorted(map(int, (shop.path / "quick").read_text().split())) == list(range(400))
    FinishedJob.objects.all().delete()
    DeadJob.objects.all().delete()

    for name in ("lose_connection", "lose_connection_late"):
        send(name, [name])
    send("soft")
    send("hard", [0.01])
    send("hard", [600])
    send("hang_late", ["crashed"])
    os.kill(wait_for(lambda: ledger.starts("crashed"))[0].pid, signal.SIGKILL)
    assert ends() == [
        ("hang_late", "succeeded"),
        *[("hard", "not_retryable")] * 2,
        ("lose_connection", "not_retryable"),
        ("lose_connection_late", "succeeded"),
        ("soft", "succeeded"),
    ]

    send("hang", ["drained"])
    wait_for(lambda: ledger.starts("drained"))
    host.stop()
    assert DeadJob.objects.get(task="hang").cause == "interrupted"
