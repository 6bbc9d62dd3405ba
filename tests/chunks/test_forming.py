"""Which items a claim puts in a chunk, and which it leaves to wait."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import djbus
from djbus import testing
from djbus.conf.schema import WorkerGroup
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.limits import waking
from djbus.models import Job
from djbus.runtime.worker.claimer import Claimer
from djbus.store import chunks, claims, fair_keys, moves, outcomes, positions, upkeep
from djbus.store.claims import Range
from djbus.store.outcomes import Setback, Success
from tests.chunks.item_tasks import by_shop, by_tenant, index
from tests.events.conftest import subscribe  # noqa: F401
from tests.limits.desk import FAILURE, Desk
from tests.project.tasks import noop
from tests.support.databases import connect, query
from tests.support.waiting import wait_for

pytestmark = pytest.mark.usefixtures("db")


def put(task, items):
    djbus.enqueue_many([djbus.job(task, item) for item in items])


def items_of(claim):
    return [json.loads(member.payload)[0][0] for member in claim.members]


def sizes(taken):
    return [len(claim.members) for claim in taken]


def claim_all(desk, limit=1):
    taken = []
    for _ in range(500):
        if not Job.objects.filter(state="ready").exists():
            return taken
        taken += (more := desk.claim(limit))
        assert len(more) <= limit
    raise AssertionError("Jobs stay ready.")


def finish(desk, *leaders):
    done = [(one, Success(*one[:2], 0, 1, None)) for claim in leaders for one in claim.members]
    return desk.claim(5, after=done)


def filling():
    return Job.objects.filter(state="scheduled", cause="filling_chunk").count()


def pass_time(seconds):
    testing.advance(seconds)
    upkeep.promote(Caller())
    waking.sweep_all(Caller())


@pytest.fixture
def desks(transactional_db):
    sessions = [Session("test", Caller().schema()) for _ in range(4)]
    yield [Desk(session, f"desk {n}") for n, session in enumerate(sessions)]
    for session in sessions:
        session.close()


def test_chunk_starts_with_the_item_that_fills_it():
    desk = Desk()
    for item in range(9):
        index.enqueue(item)
        assert desk.claim() == []
        assert 590 < desk.admit_result.hints.due_in <= 600
    assert filling() == 9
    put(index, [9, 10])

    [chunk] = desk.claim()

    assert items_of(chunk) == list(range(10))
    assert chunk.id in [member.id for member in chunk.members]
    assert query("SELECT count(*) FROM djbus_job WHERE run_at <= claimed_at") == [(10,)]
    assert filling() == 1


def test_chunk_starts_when_its_oldest_item_has_waited():
    desk = Desk()
    index.enqueue(0)
    pass_time(400)
    assert desk.claim() == []
    put(index, [1, 2])
    assert desk.claim() == []
    pass_time(190)
    assert desk.claim() == []
    pass_time(20)

    assert [items_of(chunk) for chunk in desk.claim(1)] == [[0, 1, 2]]


@pytest.mark.parametrize("limit", [1, 7, 100])
def test_backlog_of_interleaved_tasks_and_keys_gives_full_chunks(limit):
    calls = []
    for n in range(33):
        calls += [djbus.job(index, ["all", n]), djbus.job(noop)]
        calls += [djbus.job(by_shop, [shop, n]) for shop in "abc"]
    djbus.enqueue_many(calls)

    taken = claim_all(Desk(), limit)

    assert sorted(items_of(claim) for claim in taken if claim.members) == [
        [[key, n] for n in range(first, first + 10)]
        for key in ("a", "all", "b", "c")
        for first in (0, 10, 20)
    ]
    assert sum(claim.members is None for claim in taken) == 33
    assert filling() == 12


def test_worker_widens_its_scan_until_a_claim_has_as_many_chunks_as_it_wants():
    djbus.enqueue_many(djbus.job(index, n) for n in range(1000))
    link, counts = Caller(), []
    claimer = Claimer(link, "worker", WorkerGroup(threads=4), poll=1)
    for _ in range(6):
        division, limit = claimer.plan(4, now=0)
        call = claims.request(
            "worker", limit, division.ranges, registered=False, scan=division.scan
        )
        result = claims.receive("worker", link.run(call)[0])
        claimer.record(division, limit, result, now=0)
        counts.append([len(chunk.members) for chunk in result.claims])
    assert counts[0] == [10]
    assert max(counts) == [10] * 4


def test_items_that_a_wide_scan_leaves_are_hinted():
    put(index, range(30))
    desk = Desk()

    assert sizes(desk.claim(1, scan=100)) == [10]

    first = Job.objects.filter(state="ready").earliest("position").position
    assert list(desk.admit_result.hints.places.values()) == [first]


def test_workers_that_claim_at_once_leave_no_full_chunk_waiting(desks):
    def work(desk):
        taken = []
        while (more := desk.claim(3)) or desk.admit_result:
            taken += more
        return taken

    with ThreadPoolExecutor(4) as pool:
        for _ in range(8):
            put(by_shop, [[shop, n] for n in range(20) for shop in "ab"])
            taken = []
            while len(taken) < 4:
                upkeep.promote(Caller())
                assert Job.objects.filter(state="ready").exists()
                taken += [claim for some in pool.map(work, desks) for claim in some]
            assert sizes(taken) == [10] * 4


@pytest.mark.parametrize("is_ripe", [False, True])
def test_chunk_is_not_split_by_a_lock_on_one_of_its_items(desks, is_ripe):
    desk = desks[0]
    put(index, range(5 if is_ripe else 9))
    if is_ripe:
        pass_time(700)
    else:
        desk.claim()
        index.enqueue(9)
    with connect(autocommit=False) as other:
        other.execute("SELECT FROM djbus_job ORDER BY id LIMIT 1 FOR UPDATE")
        assert desk.claim() == []
        assert desk.admit_result.hints.due_in == 0
    upkeep.promote(Caller())

    assert sizes(desk.claim()) == [5 if is_ripe else 10]


def test_lock_that_lasts_holds_up_only_its_own_item(desks):
    put(index, range(5))
    pass_time(700)
    with connect(autocommit=False) as other:
        other.execute("SELECT FROM djbus_job ORDER BY id LIMIT 1 FOR UPDATE")
        taken = wait_for(lambda: upkeep.promote(Caller()) and desks[0].claim())

    assert sizes(taken) == [4]


@pytest.mark.parametrize("also", [{}, {"rate_limit": djbus.RateLimit(50, per=60)}])
@pytest.mark.parametrize("limit", [1, 100])
def test_chunk_takes_one_slot(limit, also):
    put(index.using(concurrency=djbus.Concurrency(2), **also), range(70))
    desk = Desk()
    running, seen = claim_all(desk, limit), []
    assert Job.objects.filter(state="blocked").count() == 50

    for left in range(7, 0, -1):
        assert Job.objects.exclude(slot_key=None).count() == len(running) == min(left, 2)
        seen.append(items_of(running[0]))
        running += finish(desk, running.pop(0)) + claim_all(desk, limit)

    assert seen == [list(range(first, first + 10)) for first in range(0, 70, 10)]


@pytest.mark.parametrize("limit", [1, 100])
def test_chunk_is_one_start(limit):
    shared = djbus.RateLimit(3, per=60, key="api")
    put(by_shop.using(rate_limit=shared), [[shop, n] for shop in "abcdefgh" for n in range(10)])
    desk = Desk()

    for expected in (3, 3, 2):
        taken = desk.claim(limit, freed=["rate:api"]) + claim_all(desk, limit)
        waking.sweep_all(Caller())
        assert sizes(taken + claim_all(desk, limit)) == [10] * expected
        Caller().run(Call("shift_time", [61]))


def test_chunk_stays_full_behind_another_tasks_waiter():
    slots = djbus.Concurrency(2, key="shared")
    djbus.enqueue_many([djbus.job(noop.using(concurrency=slots))] * 3)
    put(index.using(concurrency=slots), range(10))
    desk = Desk()

    plain, chunk = desk.finish(*claim_all(desk)) + claim_all(desk)

    assert plain.members is None
    assert items_of(chunk) == list(range(10))


def test_fair_lane_gives_full_chunks_of_one_key():
    put(by_tenant, [[tenant, n] for n in range(25) for tenant in "ab"])
    start = positions.start_of(positions.lane_of(Job.objects.earliest("id").position))
    keys = [key for key, _ in fair_keys.survey(Caller(), "default", start, "", 0, positions.END)[0]]
    desk = Desk()
    desk.ranges = []
    scan = fair_keys.KeyScan("default", keys, [start] * 2, [1, 1], 2)

    rounds = [sorted(map(items_of, desk.claim(2, keys=scan))) for _ in range(3)]

    assert rounds == [
        *([[[key, n] for n in range(at, at + 10)] for key in "ab"] for at in (0, 10)),
        [],
    ]
    assert filling() == 10


def test_paused_task_keeps_its_chunks_full():
    put(index, range(30))
    query(
        "INSERT INTO djbus_taskpause (name, paused_at, paused_by, pause_reason)"
        " VALUES (%s, now(), '', '')",
        [index.module_path],
    )
    desk = Desk()
    assert claim_all(desk) == []
    query("DELETE FROM djbus_taskpause")
    waking.sweep_all(Caller())

    assert sizes(claim_all(desk)) == [10] * 3


def test_breaker_lets_one_chunk_be_its_trial():
    put(index, range(30))
    query(
        "INSERT INTO djbus_breaker (kind, name, failures, trips, opened_at, open_until)"
        " VALUES ('task', %s, 5, 1, now(), now())",
        [index.module_path],
    )

    [chunk] = Desk().claim(100) + Desk().claim(100)

    assert items_of(chunk) == list(range(10))
    assert query("SELECT trial FROM djbus_breaker") == [(chunk.id,)]


def test_items_that_may_not_run_yet_or_any_more_are_left_out():
    desk = Desk()
    index.using(expires=30).enqueue("expired while filling")
    desk.claim()
    other = noop.using(delay=3600).enqueue()
    index.enqueue(0)
    index.using(expires=30).enqueue("expired")
    index.using(delay=3600).enqueue("delayed")
    index.using(after=[other]).enqueue("blocked")
    query("UPDATE djbus_job SET expires_at = now() WHERE expires_at IS NOT NULL")
    put(index, range(1, 10))

    assert [items_of(chunk) for chunk in desk.claim(1)] == [list(range(10))]


def test_items_of_a_failed_chunk_go_at_once_in_smaller_ones_of_their_own():
    put(index, range(10))
    desk = Desk()
    [chunk] = desk.claim()
    put(index, range(10, 20))
    failed = [Setback(*one[:2], "failed", 0, 0, 1, FAILURE, chunk_most=4) for one in chunk.members]
    outcomes.settle(Caller(), failed)

    assert sizes(claim_all(desk)) == [4, 4, 2, 10]


def test_redriven_and_copied_items_join_new_ones_again():
    put(index, range(2))
    query("""UPDATE djbus_job SET limits = limits || '{"chunk_most": 1}'""")
    desk = Desk()
    dead, done = desk.claim()
    desk.bury(dead)
    desk.finish(done)

    moves.redrive(Caller(), [dead.id])
    moves.copy(Caller(), [done.id])
    put(index, range(8))

    assert sizes(desk.claim()) == [10]


def test_deliveries_form_chunks_that_carry_their_events(subscribe):  # noqa: F811
    subscribe("archive", "orders.#", chunk=djbus.Chunk(3, wait=600))
    for n in range(4):
        djbus.publish("orders.placed", {"note": f"order {n}"})

    [chunk] = claim_all(Desk())

    assert [f"order {n}" in one.payload for n, one in enumerate(chunk.members)] == [True] * 3
    assert filling() == 1


def test_items_that_were_caught_in_crashes_end_up_alone():
    put(index, range(10))
    desk = Desk()

    for expected in ([10], [3, 3, 3, 1], [1] * 10):
        taken = claim_all(desk, 2)
        assert sizes(taken) == expected
        members = [member for chunk in taken for member in chunk.members]
        outcomes.settle(Caller(), [Setback(*member[:2], "crashed") for member in members])


@pytest.mark.parametrize("were_filling", [0, 9])
def test_chunk_is_cut_short_at_the_bytes_of_a_claim(monkeypatch, were_filling):
    desk = Desk()
    put(index, ["x" * 1000] * were_filling)
    desk.claim()
    put(index, ["x" * 1000] * (10 - were_filling))
    monkeypatch.setattr(claims, "_MOST_BYTES", 3500)

    assert sizes(desk.claim(1)) == [4]
    assert Job.objects.exclude(state="running").count() == 6


def test_filling_is_ended_only_in_the_queues_that_are_served():
    index.enqueue(0)
    index.using(queue_name="other").enqueue(1)
    desk = Desk()
    desk.ranges.append(Range("other", 0, positions.END))
    desk.claim()

    assert chunks.end_filling(Caller(), "default".__eq__)
    upkeep.promote(Caller())

    assert [items_of(chunk) for chunk in desk.claim()] == [[0]]
    assert not chunks.end_filling(Caller(), "default".__eq__)
