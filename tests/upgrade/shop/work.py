"""The work that one release leaves for another. A feature that stores anything adds it here."""

import time
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count
from uuid import UUID

from django.conf import settings
from django.core.management import call_command
from django.db import transaction
from ledger import Ledger
from shop import tasks
from shop.tasks import give

import djbus
from djbus.models import Job

TYPED = {"z": Decimal("1.10"), "a": [UUID(int=7), datetime(2026, 1, 2, 3, tzinfo=UTC)], "é": 1e300}


def expect(name, value=None):
    """Promise that a job of this name is done exactly once, with this value."""
    Ledger().record("expected", name, value=repr(value), release=settings.RELEASE)
    return name


def one_of_each_kind(prefix, topic, queue):
    def call(task, name, value=None, *args, **options):
        return djbus.job(
            task.using(queue_name=queue, **options), expect(f"{prefix} {name}", value), *args
        )

    call(give, "typed", TYPED, TYPED).enqueue()
    call(give, "urgent", priority=50, expires=3600, timeout=60).enqueue()
    call(tasks.forward, "atomic").enqueue()
    call(tasks.fail_once, "retried", retry_on=(OSError,)).enqueue()
    call(tasks.show_labels, "labelled", {"shop": "7"}, labels={"shop": "7"}).enqueue()
    djbus.enqueue_many(call(tasks.take_slot, f"slot {n}") for n in range(6))
    djbus.enqueue_many(call(tasks.share, f"share {n}", n % 2, n % 2) for n in range(3))
    djbus.enqueue_many(call(tasks.index, f"item {n}") for n in range(4))
    with transaction.atomic():
        unique = call(give, "unique", unique=True)
        assert unique.enqueue().id == unique.enqueue().id
    needed = call(give, "needed", 1, 1).enqueue()
    call(tasks.collect, "dependant", [1], after=needed).enqueue()
    with djbus.batch(prefix, on_success=call(tasks.report, "callback", 2)):
        djbus.enqueue_many(call(give, f"member {n}") for n in range(2))
    djbus.publish(topic, TYPED, headers={"name": expect(f"{prefix} event", TYPED)})
    djbus.publish(topic, 7, headers={"name": expect(f"{prefix} relayed", 7)}, using="orders")


def traffic(name):
    """Be a web process: enqueue round after round on one connection, until told to stop."""
    ledger = Ledger()
    for number in count():
        prefix = f"{name} {number}"
        one_of_each_kind(prefix, "traffic.round", "default")
        tasks.use_rate.enqueue()
        for step in range(3):
            # The first step is due last, so only its key keeps the others behind it.
            task = tasks.in_order.using(delay=0 if step else 0.2)
            last = task.enqueue(expect(f"{prefix} step {step}"), name, number * 3 + step)
        djbus.wait(last, timeout=120)
        ledger.record("round", name)
        if ledger.entries("stop", name):
            return


def meet_old_workers():
    """With only old workers up, enqueue fair jobs and items. They lack the task `pack`."""
    known = [djbus.job(tasks.share, expect(f"early share {n}", n), n) for n in range(3)]
    known += [djbus.job(tasks.index, expect(f"early item {n}")) for n in range(3)]
    for job in djbus.enqueue_many(known):
        djbus.wait(job, timeout=120)
    with transaction.atomic():
        ids = djbus.enqueue_many(djbus.job(tasks.pack, expect(f"packed {n}")) for n in range(3))
        items = Job.objects.filter(id__in=ids).order_by("id")
        before = list(items.values("payload", "limits", "attempts", "crashes"))
    while items.filter(state="scheduled", cause="unknown_task").count() < len(ids):
        time.sleep(0.02)
    assert list(items.values(*before[0])) == before
    Ledger().record("met", "old workers")


def enqueue_twice(**options):
    """The second call finds the table's shape in the caches of its database session."""
    ledger = Ledger()
    give.using(**options).enqueue("first")
    ledger.record("enqueued", "first")
    ledger.hold("again")
    give.using(**options).enqueue("second")


def store():
    """Leave work of every kind, and in every state, in which it can outlast a deploy."""
    prefix, ledger = f"stock {settings.RELEASE}", Ledger()
    djbus.pause("parked", reason="For the next release")
    one_of_each_kind(prefix, "stock.taken", "parked")

    parked = give.using(queue_name="parked")
    holder = parked.using(unique=djbus.Unique(prefix)).enqueue(expect(f"{prefix} holder"))
    dead = tasks.die_until_mended.using(ordered=djbus.Ordered(prefix)).enqueue(
        expect(f"{prefix} dead")
    )
    expect(f"{prefix} dead cleaned up", "dead")
    give.using(ordered=djbus.Ordered(prefix)).enqueue(expect(f"{prefix} behind the dead"))
    tasks.collect.using(after=dead).enqueue(expect(f"{prefix} after the dead", [None]))
    handler = tasks.clean_up.using(queue_name="parked")
    doomed = tasks.die_until_mended.using(delay=3600, on_failure=handler).enqueue(
        f"{prefix} doomed"
    )
    expect(f"{prefix} doomed cleaned up", "cancelled")
    with djbus.batch(prefix, on_success=djbus.job(tasks.report, expect(f"{prefix} half", 2))):
        finished = give.enqueue(expect(f"{prefix} finished", TYPED), TYPED)
        delayed = give.using(delay=3600).enqueue(expect(f"{prefix} delayed"))
    djbus.schedule(prefix, djbus.job(give, expect(f"{prefix} scheduled", 7), 7), "0 0 1 1 *")
    djbus.stream("stock").send({"from": settings.RELEASE})

    djbus.wait(finished, timeout=120)
    djbus.wait(dead, timeout=120)
    jobs = {"holder": holder, "dead": dead, "doomed": doomed, "finished": finished}
    ids = {name: job.id for name, job in jobs.items()}
    replaced = leave_successor(prefix) if settings.RELEASE == "new" else None
    filling = leave_filling(prefix) if settings.RELEASE == "new" else None
    ledger.record("stored", prefix, delayed=delayed.id, replaced=replaced, filling=filling, **ids)


def leave_filling(prefix):
    """Leave an item that waits for its chunk to fill. Gives its id."""
    item = tasks.linger.enqueue(expect(f"{prefix} filling"))
    while not Job.objects.filter(id=item.id, cause="filling_chunk").exists():
        time.sleep(0.02)
    return item.id


def leave_successor(prefix):
    """Replace a job while it runs, which the first release could not. Gives that job's id."""
    ledger, unique = Ledger(), djbus.Unique(f"{prefix} replaced", on_conflict="replace")
    name = expect(f"{prefix} replaced")
    holder = tasks.await_successor.using(unique=unique).enqueue(name)
    while not ledger.entries("holding", name):
        time.sleep(0.02)
    assert not give.using(unique=unique).enqueue(expect(f"{prefix} successor")).duplicate
    ledger.release(name)
    while not Job.objects.filter(id=holder.id, state="retrying").exists():
        time.sleep(0.02)
    return holder.id


def take_over(release):
    """Read what the other release stored, and let all of it run."""
    prefix, ledger = f"stock {release}", Ledger()
    [stored] = ledger.entries("stored", prefix)
    assert give.get_result(stored.finished).return_value == TYPED
    [error] = tasks.die_until_mended.get_result(stored.dead).errors
    assert error.exception_class is ConnectionError
    assert djbus.why(stored.holder).code == "queue_paused"
    assert give.using(unique=djbus.Unique(prefix)).enqueue("a duplicate").id == stored.holder

    ledger.record("mended", f"{prefix} dead")
    if release == "old":
        # Old workers have put these items off for longer than the test should wait.
        with transaction.atomic():
            items = Job.objects.filter(task="shop.tasks.pack", state="scheduled")
            for item in items.select_for_update():
                djbus.run_now(item.id)
    djbus.redrive(stored.dead)
    djbus.cancel(stored.doomed)
    djbus.run_now(stored.delayed)
    if stored.replaced:
        djbus.run_now(stored.replaced)
    if stored.filling:
        assert str(djbus.why(stored.filling))
        djbus.run_now(stored.filling)
    call_command("bus", "recurring", "run", prefix)
    djbus.resume("parked")
