import pytest

import djbus
from djbus import Concurrency, Ordered, testing
from djbus.db.caller import Caller
from djbus.store import moves
from djbus.store.outcomes import Setback
from tests.limits.desk import Desk, ids
from tests.project.tasks import noop
from tests.support.jobs import row

pytestmark = pytest.mark.django_db

KEY = "order:o"
in_turn = noop.using(ordered=Ordered("o"))


def test_order_holds_through_priorities_delays_retries_and_crashes_while_other_keys_go_on():
    desk = Desk()
    first, second = in_turn.using(delay=60).enqueue(), in_turn.using(priority=50).enqueue()
    other = noop.using(ordered=Ordered("other")).enqueue()
    assert ids(desk.claim()) == ids([other])

    testing.advance(61)
    [attempt] = desk.claim()
    assert desk.fail(attempt, delay=60) == []
    testing.advance(61)
    [attempt] = desk.claim()
    [attempt] = desk.claim(after=[(attempt, Setback(*attempt[:2], "crashed"))])

    assert ids([attempt, *desk.finish(attempt)]) == ids([first, second])


@pytest.mark.parametrize("remedy", ["redrive", "discard", "release"])
def test_dead_head_holds_its_key_until_an_operator_acts(remedy):
    desk = Desk()
    head, second, _ = (in_turn.enqueue() for _ in range(3))
    assert desk.bury(*desk.claim()) == []
    assert testing.drain() == 0

    if remedy == "release":
        assert moves.release(Caller(), KEY, int(head.id))
    else:
        getattr(djbus, remedy)(head)
    desk.wake(KEY)

    assert ids(desk.claim()) == ids([head if remedy == "redrive" else second])


def test_dead_head_that_was_skipped_waits_for_the_running_job_when_it_is_redriven():
    desk, skipping = Desk(), noop.using(ordered=Ordered("o", on_dead="skip"))
    head, second, _ = (skipping.enqueue() for _ in range(3))
    [running] = desk.bury(*desk.claim())

    djbus.redrive(head)

    assert desk.claim() == []
    assert ids([running, *desk.finish(running)]) == ids([second, head])


def test_waiter_whose_turn_is_released_runs_and_so_does_the_next():
    desk = Desk()
    head, second, third = (in_turn.enqueue() for _ in range(3))
    desk.bury(*desk.claim())
    djbus.discard(head)
    assert moves.release(Caller(), KEY, int(second.id))

    desk.wake(KEY)

    assert ids(desk.claim()) == ids([second, third])


def test_head_that_its_full_key_discards_passes_the_turn_on():
    desk = Desk()
    noop.using(concurrency=Concurrency(1, "k")).enqueue()
    in_turn.using(concurrency=Concurrency(1, "k", when_full="discard")).enqueue()
    second = in_turn.enqueue()
    desk.claim()

    desk.wake()

    assert row(second).state == "ready"
