"""The code, facts and sentence of each reason that a limit, a paused task or an expiry gives."""

import pytest

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.insight.base.wording import JobId, KeyName, Phrase
from djbus.insight.limits import holders
from djbus.limits import waking
from djbus.models import Job
from djbus.store import upkeep
from djbus.store.outcomes import Setback, Success
from tests.insight import fleet
from tests.insight.limited import keyed, park, slots
from tests.insight.test_reasons import HOUR, told
from tests.tasks.samples import fail

pytestmark = pytest.mark.django_db
ORDERED = djbus.Ordered("order:7")


def linked(job):
    """What a page would make links of."""

    def within(part):
        if isinstance(part, Phrase):
            return {one for inner in part.parts.values() for one in within(inner)}
        return {part} if isinstance(part, JobId | KeyName) else set()

    return within(djbus.why(job).phrase)


def died(**limits):
    job = fail.using(max_attempts=1, **limits).enqueue()
    testing.drain(raise_errors=False)
    return job


def test_full_key_names_its_holders_and_the_place_in_line():
    one, two, first, *_, last = [slots(2).enqueue() for _ in range(6)]
    park()
    held = f"Waiting for `shop:7`: 2 of 2 slots held by jobs {one.id} and {two.id}"
    facts = {"state": "blocked", "key": "shop:7", "limit": 2, "held": 2}

    assert told(last, **facts, holders=[one.id, two.id], ahead=3) == (
        "concurrency_limit",
        f"{held}; 3 ahead.",
    )
    assert told(first, ahead=0)[1] == f"{held}; it is next."
    assert linked(last) == {KeyName("concurrency:shop:7"), JobId(int(one.id)), JobId(int(two.id))}
    urgent = slots(2).using(priority=9).enqueue()
    assert told(urgent, state="ready") == ("concurrency_limit", f"{held}; it is next.")
    park()
    assert told(last)[1].endswith("4 ahead.")


def test_holders_and_those_ahead_are_counted_only_so_far(monkeypatch):
    monkeypatch.setattr(holders, "_MOST_AHEAD", 2)
    ids = djbus.enqueue_many(djbus.job(slots(7)) for _ in range(12))
    park()

    named = ", ".join(map(str, ids[:5]))
    assert told(ids[-1], held=7)[1].endswith(f"7 of 7 slots held by jobs {named}, …; 2+ ahead.")


def test_job_whose_key_has_room_says_who_will_wake_it():
    _, job = slots(1).enqueue(), slots(1).enqueue()
    [holder] = park()
    djbus.pause("default")
    assert told(job)[1].endswith(f"held by job {holder.id}; it is next. Its queue is paused too.")
    djbus.resume("default")
    fleet.settle(Success(holder.id, holder.number, 0, 1, None))

    room = "There is room on `shop:7` now."
    assert told(job, key="shop:7") == (
        "concurrency_limit",
        f"{room} No scheduler is running to wake it. Start runbus.",
    )
    fleet.scheduler()
    assert told(job)[1] == f"{room} It is about to be woken."
    waking.sweep_all(Caller())
    assert told(job)[0] == "waiting_turn"


@pytest.mark.parametrize("use_tz", [True, False])
def test_rate_limit_says_when_the_next_start_is(use_tz, request):
    if not use_tz:
        request.getfixturevalue("naive_times")
    letter = keyed.using(rate_limit=djbus.RateLimit(2, per=24 * HOUR, key="smtp"))
    *_, job = [letter.enqueue() for _ in range(4)]
    park()
    testing.advance(20 * HOUR)

    assert told(job, key="smtp", limit=2, per=24 * HOUR, started=2, ahead=1) == (
        "rate_limit",
        "Rate limit `smtp`, 2 a day: next start in about 4 h; 1 ahead.",
    )
    assert djbus.why(job).facts["next_start_in"] == pytest.approx(4 * HOUR, abs=60)
    assert linked(job) == {KeyName("rate:smtp")}


def test_ordered_job_follows_the_state_of_the_one_that_has_the_turn():
    head = keyed.using(ordered=ORDERED, delay=HOUR).enqueue()
    job = keyed.using(ordered=ORDERED).enqueue()
    park()

    def which(state):
        code, sentence = told(job, key="order:7", holders=[head.id], holder_state=state)
        assert code == "ordered_behind"
        return sentence.removeprefix(f"Behind job {head.id} on `order:7`, which ")

    assert which("scheduled") == "is scheduled for later."
    djbus.run_now(head)
    assert which("ready") == "has yet to start."
    [claim] = park()
    assert which("running") == "is running."
    fleet.settle(Setback(claim.id, claim.number, "failed", HOUR))
    assert which("retrying") == "is between attempts."
    assert linked(job) == {KeyName("order:order:7"), JobId(claim.id)}


def test_dead_job_that_holds_a_key_is_named_by_its_waiter_and_the_verdict():
    head = died(ordered=ORDERED)
    assert "ordered_behind_dead" not in [one.code for one in djbus.health().reasons]
    job = keyed.using(ordered=ORDERED).enqueue()
    park()

    assert told(job, holder_state="dead") == (
        "ordered_behind",
        f"Behind job {head.id} on `order:7`, which is dead. Redrive or discard it, to let the "
        "others go on.",
    )
    assert told(head, key="order:7")[1].endswith("Until then, later jobs on `order:7` wait.")
    assert linked(head) == {KeyName("order:order:7")}
    verdict = {one.code: str(one) for one in djbus.health().reasons}["ordered_behind_dead"]
    assert verdict == f"Jobs on `order:7` wait behind job {head.id}, which is dead."


def test_dead_job_that_is_skipped_holds_nothing():
    assert not linked(died(ordered=djbus.Ordered("order:7", on_dead="skip")))


def test_dead_job_names_the_duplicate_that_keeps_it_from_a_redrive():
    job = died(unique=djbus.Unique("receipt"))
    assert not linked(job)
    duplicate = keyed.using(unique=djbus.Unique("receipt")).enqueue()

    code, sentence = told(job, twin=duplicate.id)

    assert code == "dead"
    assert sentence.endswith(
        f"It cannot be redriven while job {duplicate.id} holds its unique key."
    )
    assert linked(job) == {JobId(int(duplicate.id))}


def test_job_that_its_limit_discards_is_told_so_before_and_after():
    slots(1).enqueue()
    park()
    job = slots(1, when_full="discard").enqueue()
    assert told(job)[1].endswith("If that is still so when a worker comes to it, it is discarded.")
    park()
    testing.advance(2 * HOUR)

    code, sentence = told(job, cause="key_full", key="shop:7")

    assert code == "discarded"
    assert sentence.endswith(", as every slot of `shop:7` was taken. It will not run.")
    assert linked(job) == {KeyName("concurrency:shop:7")}


def test_paused_task_says_who_why_and_until_when_in_each_state():
    fleet.scheduler()
    fleet.worker()
    job, later = keyed.enqueue(), keyed.using(delay=4 * HOUR).enqueue()
    much_later = keyed.using(delay=9 * HOUR).enqueue()
    djbus.pause(task=keyed, reason="A bug", until=5 * HOUR, by="ana")
    testing.advance(2 * HOUR)
    paused = "Task paused by ana 2 h ago: A bug. It resumes in 3 h."

    assert told(job, state="ready", by="ana", reason="A bug") == ("task_paused", paused)
    park()
    assert told(job, state="blocked") == ("task_paused", paused)
    assert told(later)[1] == "Scheduled to run in 2 h. Its task is paused, so it will wait then."
    assert told(much_later)[1] == "Scheduled to run in 7 h."
    verdict = {one.code: str(one) for one in djbus.health().reasons}["task_paused"]
    assert verdict == f"1 job of `{keyed.module_path}` waits. {paused}"
    djbus.resume(task=keyed)
    assert told(job)[1] == "Its task is no longer paused. It is about to be woken."


def test_blocked_job_says_when_it_expires_and_then_that_it_has():
    slots(1).enqueue()
    job = slots(1).using(expires=2 * HOUR).enqueue()
    park()
    assert told(job)[1].endswith("it is next. Unless it has started, it expires in 2 h.")

    upkeep.shift_time(Caller(), 3 * HOUR)
    assert told(job, state="blocked", expires_at=Job.objects.get(pk=job.id).expires_at) == (
        "expired",
        "Its time to start is up, so a scheduler will end it as expired.",
    )
    testing.advance(0)
    code, sentence = told(job, state="expired")
    assert code == "expired"
    assert sentence.endswith(", as it had not started in time. It will not run.")
