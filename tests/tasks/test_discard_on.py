"""Errors that mean "no longer needed"."""

import logging
from contextlib import contextmanager

import pytest
from django.core.exceptions import ObjectDoesNotExist
from django.core.management import call_command

import djbus
from djbus import checks, compat, signals, testing
from djbus.db.caller import Caller
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job
from djbus.runtime.process import recovery
from djbus.store import claims, positions
from djbus.tasks import registry
from djbus.tasks.execution.executor import Executor
from tests.deploy import fleet
from tests.project.models import Note
from tests.tasks.samples import echo, fail, notes, run
from tests.telemetry.test_errors import ADMINS

pytestmark = pytest.mark.django_db
GONE = "tests.project.models.Note.DoesNotExist"


@djbus.task(discard_on=ObjectDoesNotExist)
def read(pk=0):
    Note.objects.create(text="began")
    return Note.objects.get(pk=pk).text


@djbus.task(discard_on=[GONE], retry_on=" builtins.EOFError, builtins.OSError ")
def by_path(name):
    raise {"gone": Note.DoesNotExist, "slow": TimeoutError, "bug": KeyError}[name]


@djbus.task(discard_on=Exception)
def steer(name):
    raise getattr(djbus, name)(60)


@djbus.task(discard_on=LookupError)
async def unlock(password):
    raise LookupError(f"no door takes {password}")


@djbus.task
def tell(pk=0):
    cause = djbus.current_job().cause
    return [cause.outcome, cause.code, cause.error, cause.message]


@djbus.task(discard_on=KeyError, chunk=djbus.Chunk(8, wait=0), atomic=True)
def index(items):
    Note.objects.bulk_create(Note(text=item) for item in items)
    if "raise" in items:
        raise KeyError("raise")
    return [KeyError(item) if item == "return" else None for item in items]


def visit(rows):
    if 3 in rows:
        raise KeyError(3)
    Note.objects.bulk_create(Note(text=row) for row in rows)


@djbus.task(discard_on=KeyError)
def walk():
    djbus.current_job().each("rows", range(1, 9), visit, size=5)


@contextmanager
def receiving(*wanted):
    def receiver(signal, task_result, **facts):
        sent.append((signal, task_result.status, type(facts.get("error"))))

    sent = []
    for signal in wanted:
        signal.connect(receiver)
    try:
        yield sent
    finally:
        for signal in wanted:
            signal.disconnect(receiver)


def code(result):
    return djbus.why(result).code


def test_job_is_discarded_with_its_error_on_record_and_no_alarm(settings, caplog, mailoutbox):
    settings.ADMINS = ADMINS
    settings.DJBUS = {"BREAKER": {"failures": 1}}
    caplog.set_level(logging.INFO)
    finished = compat.task_signals.task_finished
    first, second = read.enqueue(), read.enqueue()

    with receiving(signals.job_discarded, signals.job_died, finished) as sent:
        assert testing.drain(scheduled=True) == 2

    assert sent[:2] == [
        (signals.job_discarded, "FAILED", Note.DoesNotExist),
        (finished, "FAILED", type(None)),
    ]
    assert (run(first).status, first.attempts, code(second)) == ("FAILED", 1, "discarded")
    assert [one.exception_class_path for one in first.errors] == [
        GONE,
        "djbus.exceptions.JobDiscarded",
    ]
    reason = djbus.why(first)
    assert "as it raised DoesNotExist" in str(reason)
    assert (reason.facts["cause"], reason.facts["error"]) == ("discard_on", GONE)
    assert FinishedJob.objects.get(id=first.id).result is None
    assert not DeadJob.objects.exists()
    assert "is discarded" in caplog.text
    assert ({one.levelname for one in caplog.records}, mailoutbox) == ({"INFO"}, [])


def test_pages_explain_it_and_count_no_failure(admin_client):
    result = run(unlock.enqueue("hunter2"))
    run(fail.enqueue())

    page = admin_client.get(f"/bus/jobs/{result.id}/").text
    overview = admin_client.get("/bus/").text

    assert ("no longer needed" in page, "no door takes" in page) == (True, True)
    assert "hunter2" not in page + FailedEvent.objects.get(job_id=result.id).traceback
    assert ("attempt 1 failed" in overview, "LookupError" in overview) == (True, False)


def test_paths_name_errors_for_both_options():
    results = [run(by_path.enqueue(name)) for name in ("gone", "slow", "bug")]

    assert list(map(code, results)) == ["discarded", "retrying", "dead"]


def test_built_in_error_needs_no_module():
    assert read.using(discard_on="KeyError, OSError").discard_on == (KeyError, OSError)


def misspelt(name):
    by_path.func(name)


def test_wrong_path_is_a_system_check_error_and_covers_nothing(monkeypatch):
    task = djbus.task(discard_on=["no.such.Error", GONE])(misspelt)
    monkeypatch.setitem(globals(), "misspelt", task)
    try:
        [message] = checks.check_error_paths()
        codes = [code(run(task.enqueue(name))) for name in ("gone", "bug")]
    finally:
        registry.forget(task)

    assert f"discard_on of {task.module_path} names no.such.Error" in message.msg
    assert codes == ["discarded", "retrying"]


def test_using_refuses_a_wrong_path_and_can_clear_the_option():
    for path in ("no.such.Error", "os.getcwd"):
        with pytest.raises(ValueError, match=f"discard_on of .* names {path}"):
            read.using(discard_on=path)

    assert code(run(read.using(discard_on=()).enqueue())) == "retrying"


def test_blanket_leaves_retry_snooze_and_abort_their_meaning():
    results = [run(steer.enqueue(name)) for name in ("Retry", "Snooze", "Abort")]
    results.append(run(steer.using(discard_on=djbus.Abort).enqueue("Abort")))

    assert list(map(code, results)) == ["retrying", "snoozed", "dead", "discarded"]


def test_inline_does_not_raise_it_and_an_atomic_task_is_rolled_back():
    with testing.inline():
        result = read.using(atomic=True).enqueue()

    assert (result.status, code(result), notes()) == ("FAILED", "discarded", [])


def test_dependants_batches_and_on_failure_follow():
    with djbus.batch() as batch:
        result = read.using(on_failure=tell).enqueue()
    dependant = echo.using(after=result).enqueue()
    testing.drain()

    handler = tell.get_result(str(FinishedJob.objects.get(task=tell.module_path).id))
    message = "Note matching query does not exist."
    assert handler.return_value == ["discarded", "discard_on", GONE, message]
    assert (code(dependant), batch.counts().failed, batch.counts().pending) == ("cancelled", 1, 0)


def test_keys_are_freed():
    keyed = read.using(unique=True, ordered=True, concurrency=djbus.Concurrency(1))
    keyed.enqueue()
    later = keyed.enqueue(Note.objects.create(text="kept").pk)

    assert run(later).return_value == "kept"
    assert not keyed.enqueue().duplicate


@pytest.mark.parametrize("bad", ["return", "raise"])
def test_only_the_item_of_a_chunk_is_discarded(bad):
    results = [index.enqueue(item) for item in ("a", bad, "b", "c", bad)]
    testing.drain(raise_errors=False)

    assert [code(one) == "discarded" for one in results] == [False, True, False, False, True]
    assert sorted(set(notes()) - {"return"}) == ["a", "b", "c"]
    assert not Job.objects.exists()


def test_drain_raises_nothing_while_a_chunk_is_narrowed():
    results = [index.enqueue(item) for item in ("a", "raise")]
    testing.drain()

    assert list(map(code, results)) == ["succeeded", "discarded"]


def test_each_goes_as_far_as_the_row_and_names_it():
    reason = djbus.why(run(walk.enqueue()))

    assert (reason.code, notes()) == ("discarded", ["1", "2"])
    assert "(at " in reason.facts["message"]


def test_error_in_loading_the_arguments_is_covered():
    result = read.using(discard_on=ValueError).enqueue()
    Job.objects.update(payload="[[0],{},0]")

    testing.drain()

    assert code(result) == "discarded"


def test_outcome_from_a_journal_is_stored_and_announced():
    result, caller = read.enqueue(), Caller()
    [rows] = caller.run(
        claims.request("gone", 1, [claims.Range("default", 0, positions.END)], registered=False)
    )
    report = Executor(0).run(claims.receive("gone", rows).claims[0])

    with receiving(signals.job_discarded, signals.job_retrying) as sent:
        recovery.store(caller, [report.outcome], "").announce(caller)

    assert (code(result), [one[0] for one in sent]) == ("discarded", [signals.job_discarded])


def test_discarded_deploy_task_holds_those_after_it():
    entries = {"fill": {"task": read.module_path}, "warm": fleet.mark("warm", after="fill")}
    fleet.Host("a", entries).hold().work().look()

    assert (fleet.shown("fill")[0], fleet.shown("warm")[0]) == ("discarded", "held")


def handle(event):
    raise KeyError(event.payload)


def test_delivery_is_discarded_and_the_command_says_why(capsys):
    subscriber = djbus.subscribe("discards", discard_on="builtins.KeyError")(handle)
    try:
        djbus.publish("discards", 7)
        testing.drain()
    finally:
        registry.forget(subscriber)

    call_command("bus", "why", str(FinishedJob.objects.get(outcome="discarded").id))
    assert "as it raised KeyError" in capsys.readouterr().out


@pytest.mark.django_db(transaction=True)
def test_workers_discard_and_go_on_to_the_next_job_of_the_key(runbus):
    keyed = read.using(ordered=True, atomic=True)
    gone, kept = keyed.enqueue(), keyed.enqueue(Note.objects.create(text="kept").pk)
    dependant, coroutine = echo.using(after=gone).enqueue(), unlock.enqueue("hunter2")

    runbus()

    ended = [code(djbus.wait(one)) for one in (gone, kept, dependant, coroutine)]
    assert ended == ["discarded", "succeeded", "cancelled", "discarded"]
    assert notes() == ["kept", "began"]


@pytest.mark.parametrize(("covered", "ends"), [(GONE, "discarded"), (KeyError, "dead")])
def test_argument_whose_row_was_deleted(covered, ends):
    result = echo.using(discard_on=covered).enqueue(Note.objects.create(text="brief"))
    Note.objects.all().delete()

    assert code(run(result)) == ends
