"""The pages that limits touch do not grow with the number of waiters."""

import djbus
from djbus import Concurrency, Ordered, RateLimit
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.limits import waking
from djbus.store import claims, upkeep
from tests.limits.desk import Desk, ids
from tests.project.tasks import mark, noop
from tests.store.test_cost import Meter, dearer
from tests.support.databases import query

SLOTS, RATE = {"concurrency": Concurrency(1, "k")}, {"rate_limit": RateLimit(1, 3600, "r")}
KINDS = {
    "concurrency": noop.using(**SLOTS),
    "rate": noop.using(**RATE),
    "fair": noop.using(concurrency=Concurrency(1, "k2"), fair="acme"),
    "order": noop.using(ordered=Ordered("o")),
    "line": noop.using(concurrency=Concurrency(1, "other"), rate_limit=RateLimit(1, 3600, "other")),
}
COLUMNS = """
    state, enqueued_at, run_at, claim, attempts, max_attempts, redrives, crashes, priority, task,
    queue, payload, limits, order_key, waits_on
"""
# Copies the last waiter of the named keys.
MULTIPLY = f"""
    INSERT INTO djbus_job (id, position, {COLUMNS})
    SELECT new, position - id + new, {COLUMNS} FROM (
        SELECT j.*, nextval('djbus_job_id_seq') AS new FROM generate_series(1, %s), (
            SELECT DISTINCT ON (waits_on) * FROM djbus_job WHERE waits_on ^@ ANY (%s)
            ORDER BY waits_on, id DESC
        ) j
    ) copies
"""


def costs(session, held):
    meter = Meter(session)
    pages = {
        "sweep": meter.pages(lambda link: waking.wake(link, (), "")),
        "outstanding": meter.pages(lambda link: claims.outstanding(link, [])),
    }
    for claim, (name, task) in zip(held, KINDS.items(), strict=True):
        pages[f"end {name}"] = meter.pages(lambda link, claim=claim: Desk(link).finish(claim))
        task.enqueue()
        pages[f"park {name}"] = meter.pages(lambda link: Desk(link).claim())
        Desk().claim()
    free = noop.using(concurrency=Concurrency(1, "free")).enqueue()
    pages["another key"] = meter.pages(lambda link: Desk(link).claim(1))
    started = Desk().claim(1)
    assert ids(started) == ids([free])
    Desk().finish(*started)
    return pages


def test_a_hundred_thousand_waiters_cost_no_more_than_ten(transactional_db):
    session = Session("test", Caller().schema())
    query("ALTER TABLE djbus_job SET (autovacuum_enabled = false)")
    try:
        djbus.pause(task=mark)
        djbus.enqueue_many([*map(djbus.job, KINDS.values()), djbus.job(mark, "paused")] * 30)
        held = Desk().park_all()
        query("VACUUM ANALYZE djbus_job, djbus_lock")
        before = costs(session, held)
        query(MULTIPLY, [20_000, ["concurrency:k", "rate:r", "order:", "line:", "task:"]])
        assert query("SELECT count(*) > 100000 FROM djbus_job") == [(True,)]

        assert dearer(before, costs(session, held)) == {}
        query("ANALYZE djbus_job, djbus_lock")
        assert dearer(before, costs(session, held)) == {}
    finally:
        session.close()
        query("ALTER TABLE djbus_job RESET (autovacuum_enabled)")


def test_statistics_from_before_any_job_waited_mislead_no_plan(transactional_db):
    session = Session("test", Caller().schema())
    query("ALTER TABLE djbus_job SET (autovacuum_enabled = false)")
    try:
        djbus.enqueue_many([*map(djbus.job, KINDS.values())] * 100)
        query("VACUUM ANALYZE djbus_job, djbus_lock")
        held = Desk().park_all()
        before = costs(session, held)
        query(MULTIPLY, [5_000, ["concurrency:k", "rate:r", "order:", "line:"]])

        assert dearer(before, costs(session, held)) == {}
    finally:
        session.close()
        query("ALTER TABLE djbus_job RESET (autovacuum_enabled)")


def test_claim_costs_no_more_for_a_larger_rate_limit(transactional_db):
    session, pages = Session("test", Caller().schema()), []
    try:
        for count in (50, 500):
            task = noop.using(rate_limit=RateLimit(count, 1000, f"{count}"), queue_name=f"q{count}")
            djbus.enqueue_many([djbus.job(task)] * count * 3)
            desk = Desk(queue=task.queue_name)
            desk.finish(*desk.park_all())
            upkeep.shift_time(desk.link, 1001)
            desk.wake()
            query("VACUUM ANALYZE djbus_job, djbus_lock")
            pages.append(
                Meter(session).pages(lambda link, q=task.queue_name: Desk(link, queue=q).claim(4))
            )
    finally:
        session.close()

    assert pages[1] < 2 * pages[0]
