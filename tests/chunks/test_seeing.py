"""What reasons and health say of the items of chunks."""

import io
import re

import pytest
from django.core.management import call_command

import djbus
from djbus import testing
from djbus.models import Job
from djbus.store import outcomes
from tests.insight import fleet

pytestmark = pytest.mark.django_db


@djbus.task(chunk=djbus.Chunk(4, wait="1h", key="{item[0]}"))
def index(words): ...


def enqueue(*words):
    return djbus.enqueue_many(djbus.job(index, word) for word in words)


def test_filling_item_counts_those_of_its_key_and_is_no_fault():
    worker, _ = fleet.worker(), fleet.scheduler()
    ant, _, _, bee = enqueue("ant", "ape", "asp", "bee")
    assert str(djbus.why(ant)).endswith(" It runs in a chunk of up to 4 items.")
    assert not fleet.claim(worker, 4)
    testing.advance("30m")

    reason = djbus.why(ant)
    assert re.fullmatch(
        r"Waiting for its chunk to fill: 3 of 4; starts in (29|30) min at the latest\.", str(reason)
    )
    assert reason.code == "filling_chunk"
    assert (reason.facts["items"], reason.facts["chunk_size"]) == (3, 4)
    assert djbus.why(bee).facts["items"] == 1
    assert djbus.health().verdict == "ok"

    djbus.pause("default")
    assert str(djbus.why(ant)).endswith("Its queue is paused, so it will wait then.")


def test_overdue_item_says_that_no_scheduler_ends_its_wait():
    [ant] = enqueue("ant")
    assert not fleet.claim(fleet.worker())
    Job.objects.update(run_at=Job.objects.get().enqueued_at)

    assert "no scheduler is running" in str(djbus.why(ant))


def test_run_now_starts_an_item_with_those_that_wait_beside_it():
    worker = fleet.worker()
    ant, ape = enqueue("ant", "ape")
    assert not fleet.claim(worker)
    djbus.run_now(ape)
    fleet.claim(worker)

    assert str(djbus.why(ant)).endswith(" It is in a chunk of 2 items.")


def test_running_item_tells_its_chunk_from_others_of_the_same_claim():
    ids = enqueue(*["ant"] * 8, *["bee"] * 4)
    assert len(fleet.claim(fleet.worker(threads=3), 12)) == 3

    assert {djbus.why(one).facts["items"] for one in ids} == {4}


def test_a_chunk_keeps_one_thread_busy():
    worker = fleet.worker(threads=3)
    enqueue(*["ant"] * 8)
    assert len(fleet.claim(worker, 8)) == 2

    reason = djbus.why(enqueue("bee")[0])
    assert (reason.code, reason.facts["idle_threads"]) == ("waiting_turn", 1)


@pytest.mark.parametrize(("most", "words"), [(2, "in one of up to 2 items"), (1, "alone")])
def test_item_of_a_failed_chunk_says_how_it_runs_next(most, words):
    ids = enqueue(*["ant"] * 4)
    [leader] = fleet.claim(fleet.worker())
    failure = outcomes.Failure("builtins.OSError", "down", "")
    fleet.settle(
        *(
            outcomes.Setback(one.id, one.number, "unstarted", 0, 0, 1, failure, chunk_most=most)
            for one in leader.members
        )
    )

    reason = djbus.why(ids[0])
    assert str(reason).endswith(f"A chunk that it was in failed, so it now runs {words}.")
    assert reason.facts["chunk_size"] == most
    shown = io.StringIO()
    call_command("bus", "show", ids[0], "--json", stdout=shown)
    assert re.search("Its chunk failed after .*, which cost it no attempt", shown.getvalue())
