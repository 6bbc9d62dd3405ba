"""How long each page takes to answer on a large site, from request to rendered HTML."""

import time
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.contenders.base import Entry
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Report, Table, Target, milliseconds
from benchmarks.trial import Trial
from djbus.db import routines

WAITING, FINISHED, DEAD = 1_000_000, 3_000_000, 100_000
LIMIT = 0.3
VISITS = 5
PAGES = [
    "",
    "jobs/",
    *(f"jobs/?state={tab}" for tab in ("ready", "scheduled", "running", "retrying", "finished")),
    "jobs/?state=ready&page=400",
    "jobs/?page=400",
    "jobs/7/",
    "tasks/",
    "tasks/?period=30d&sort=failures",
    "tasks/shop.tasks.task_3/",
    "tasks/shop.tasks.task_3/?period=30d",
    "queues/",
    "queues/queue-3/",
    "processes/",
    "dlq/",
    "insights/",
    "insights/?period=6h",
    "insights/?period=30d",
    "activity/",
]
# Filters that match many jobs, few and none; the last two make a list look at every job.
FILTERED = [
    "jobs/?q=job+7",
    "jobs/?queue=queue-3",
    "jobs/?task=shop.tasks.task_3",
    "jobs/?task=shop.tasks.rare",
    "jobs/?task=rare",
    "jobs/?state=finished&task=shop.tasks.rare",
    "jobs/?label=shop=42",
    "jobs/?queue=nowhere",
    "jobs/?since=2h",
    "jobs/?until=6d",
    "dlq/?error=Error1",
    "dlq/?message=no+answer",
    "dlq/?message=No+answer+for+order+7",
    "dlq/?label=shop=42",
]
# The first step of searches by argument, which match the oldest jobs, every job, and none.
SEARCHES = [
    "jobs/?q=7",
    "jobs/?arg=order_id=17",
    "jobs/?state=finished&arg=order_id=2900000",
    "jobs/?arg=email=customer@example.com",
    "jobs/?arg=name=customer@example.com",
    "jobs/?q=nobody@example.org",
    "dlq/?arg=order_id=3000017",
]
SEARCH_LIMIT = 1.0


def measure(sizes: dict[str, int], trial: Trial) -> dict[str, tuple[float, int]]:
    """For each page, its median time and its number of queries."""
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    fill = routines.bind(Path(__file__).with_suffix(".sql").read_text())
    with connection.cursor() as cursor:
        cursor.execute(fill.format(total=sum(sizes.values()), **sizes))
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")
    client = Client()
    client.force_login(User.objects.create_superuser("operator"))

    def visit(page: str) -> float:
        began = time.monotonic()
        if (status := client.get(f"/bus/{page}").status_code) != 200:
            raise TrialError(f"/bus/{page} answered with {status}.")
        return time.monotonic() - began

    results = {}
    for page in PAGES + FILTERED + SEARCHES:
        with CaptureQueriesContext(connection) as queries:
            visit(page)
        count = len(queries)
        results[page] = (median(visit(page) for _ in range(VISITS)), count)
    return results


def run(plan: Plan) -> Report:
    sizes = {
        "waiting": plan.size(WAITING),
        "finished": plan.size(FINISHED),
        "dead": plan.size(DEAD),
    }
    results = plan.measure([Entry("djbus", admin=True)], partial(measure, sizes))
    if not results:
        return Report([])
    [trials] = results.values()
    seconds = {page: median(trial[page][0] for trial in trials) for page in trials[0]}
    rows = [
        [f"/bus/{page}", milliseconds(took), str(trials[0][page][1])]
        for page, took in seconds.items()
    ]
    targets = []
    for name, pages, limit in (
        ("slowest page", PAGES, LIMIT),
        ("slowest filtered page", FILTERED, LIMIT),
        ("slowest search", SEARCHES, SEARCH_LIMIT),
    ):
        slowest = max(pages, key=seconds.__getitem__)
        measured = f"{milliseconds(seconds[slowest])}, /bus/{slowest}"
        goal = f"under {limit * 1000:,.0f} ms"
        targets.append(Target(name, goal, measured, seconds[slowest] < limit))
    title = "The dashboard, with {waiting:,} waiting, {finished:,} finished and {dead:,} dead jobs"
    return Report([Table(title.format(**sizes), ["page", "median", "queries"], rows)], targets)
