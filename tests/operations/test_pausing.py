from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest
from django.db import transaction
from django.utils import timezone

import djbus
from djbus import signals, testing
from djbus.exceptions import InvalidOption
from djbus.models import Activity, Queue
from tests.tasks.samples import echo, note, notes

pytestmark = pytest.mark.django_db
HOUR = 3600
mail = note.using(queue_name="mail")


@contextmanager
def connected(receiver):
    for signal in (signals.queue_paused, signals.queue_resumed):
        signal.connect(receiver)
    try:
        yield
    finally:
        for signal in (signals.queue_paused, signals.queue_resumed):
            signal.disconnect(receiver)


def test_pause_holds_back_only_its_own_queue_until_it_is_resumed():
    mail.enqueue("first")
    djbus.pause("mail", reason="SMTP is down")
    mail.enqueue("second")
    note.enqueue("elsewhere")
    testing.advance(timedelta(days=400))
    assert (testing.drain(scheduled=True), notes()) == (1, ["elsewhere"])

    djbus.resume("mail")
    assert (testing.drain(), notes()) == (2, ["elsewhere", "first", "second"])


def test_neither_a_hurried_nor_an_inline_job_passes_a_pause():
    djbus.pause("mail")
    djbus.run_now(mail.using(delay=HOUR).enqueue("has_backlog"))
    with testing.inline():
        assert mail.enqueue("inline").status == "READY"

    assert (testing.drain(), notes()) == (0, [])


@pytest.mark.parametrize("use_tz", [True, False])
@pytest.mark.parametrize(
    "until",
    [lambda: 2 * HOUR, lambda: timedelta(hours=2), lambda: timezone.now() + timedelta(hours=2)],
    ids=["seconds", "timedelta", "datetime"],
)
def test_timed_pause_ends_by_itself(settings, use_tz, until):
    settings.USE_TZ = use_tz
    djbus.pause("mail", until=until())
    mail.enqueue("late")

    testing.advance(HOUR)
    assert testing.drain() == 0
    testing.advance(HOUR + 60)
    assert testing.drain() == 1


def test_second_pause_replaces_the_first():
    djbus.pause("mail", "first", until=HOUR, by="ana")
    djbus.pause("mail", "second")
    testing.advance(2 * HOUR)

    facts = djbus.why(mail.enqueue("held")).facts
    assert (facts["reason"], facts["by"], facts["until"]) == ("second", "", None)


def test_pause_and_resume_are_announced_and_recorded_but_a_needless_resume_is_not():
    received = []
    with connected(lambda signal, sender, **facts: received.append((signal, sender, facts))):
        djbus.resume("mail")
        djbus.pause("mail", "SMTP is down", by="ana")
        djbus.resume("mail", by="bo")
        djbus.resume("mail")

    assert received == [
        (
            signals.queue_paused,
            djbus.Backend,
            {"queue": "mail", "reason": "SMTP is down", "by": "ana"},
        ),
        (signals.queue_resumed, djbus.Backend, {"queue": "mail", "by": "bo"}),
    ]
    assert list(Activity.objects.order_by("id").values_list("action", "by")) == [
        ("pause", "ana"),
        ("resume", "bo"),
    ]


def test_receiver_that_fails_is_logged_and_changes_nothing(caplog):
    def page_someone(**facts):
        raise ConnectionError("no pager")

    with connected(page_someone):
        djbus.pause("mail")
        assert djbus.why(mail.enqueue("held")).code == "queue_paused"
        djbus.resume("mail")

    ours = [record for record in caplog.records if record.name == "djbus"]
    assert ["page_someone" in record.getMessage() for record in ours] == [True, True]
    assert testing.drain() == 1


def test_pause_and_resume_roll_back_with_their_transaction():
    djbus.pause("mail")
    with transaction.atomic():
        djbus.resume("mail")
        djbus.pause("default")
        transaction.set_rollback(True)
    mail.enqueue("held")
    note.enqueue("free")

    assert (testing.drain(), notes(), Activity.objects.count()) == (1, ["free"], 1)


def test_any_reason_and_name_can_be_stored():
    djbus.pause("default", "\0\ud800" + "x" * 5000, by=None)
    facts = djbus.why(echo.enqueue()).facts
    djbus.resume("default", by=None)

    assert (len(facts["reason"]) < 600, facts["by"]) == (True, "")
    assert {entry.by for entry in Activity.objects.all()} == {""}


@pytest.mark.parametrize("operation", [djbus.pause, djbus.resume])
@pytest.mark.parametrize("queue", ["", None, "a\0b", "q" * 5000, ["mail"]], ids=range(5))
def test_what_is_no_queue_name_is_refused(operation, queue):
    with pytest.raises(InvalidOption, match=rf"The queue of {operation.__name__}\(\)"):
        operation(queue)


@pytest.mark.parametrize("until", [-1, "soon", True, float("nan"), datetime(2099, 1, 1)])
def test_what_is_no_end_is_refused(until):
    with pytest.raises(InvalidOption, match=r"until of pause\(\)"):
        djbus.pause("mail", until=until)

    assert not Queue.objects.exists()
