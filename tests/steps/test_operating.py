"""What an operator does to jobs with steps: from code, the command line and the dashboard."""

import pytest

import djbus
from djbus import signals, testing
from djbus.events import routes, subscribers
from djbus.exceptions import DuplicateJob, InvalidOption, WrongState
from djbus.models import Activity, DeadJob, FinishedJob, Job, PublishedEvent, Step
from tests.cli.console import bus
from tests.dashboard import event_rows
from tests.dashboard.visitor import EVERYTHING, staff
from tests.steps.tasks import child, code, did, enqueue, fail
from tests.support.jobs import returned, row

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


@pytest.fixture(autouse=True)
def _only_these_subscribers(monkeypatch):
    """Those of other tests' modules would get events, and be counted."""
    monkeypatch.setattr(subscribers, "declared", lambda: [napper, other_napper])
    monkeypatch.setattr(routes, "_table", None)


@pytest.fixture
def ana():
    return staff(*EVERYTHING, name="ana")


@pytest.fixture
def heard():
    found = []

    def receiver(signal, sender, task_result, **facts):
        found.append(facts)

    for signal in (signals.job_rewound, signals.row_skipped):
        signal.connect(receiver)
    yield found
    for signal in (signals.job_rewound, signals.row_skipped):
        signal.disconnect(receiver)


@djbus.task(max_attempts=1, unique=djbus.Unique("only"))
def only():
    code["job"](djbus.current_job())


def drain():
    testing.drain(raise_errors=False)


def died(function):
    result = enqueue(function, max_attempts=1)
    drain()
    assert DeadJob.objects.filter(id=result.id).exists()
    return result


def page_of(visitor, job):
    return visitor.open(f"/bus/jobs/{getattr(job, 'id', job)}/")


def order(job):
    job.step("charge", did, "charge")
    job.step("mail", did, "mail 1")
    job.call("invoice", djbus.job(child, "invoice"))
    job.step("mail", did, "mail 2")
    return job.step("ship", fail, "ship", 1)


def walk(job):
    return job.each("walk", [5, 0, 0, 2], lambda page: [1 / one for one in page])


def runs(ledger):
    return [len(ledger.starts(name)) for name in ("charge", "mail 1", "invoice", "mail 2", "ship")]


def test_wake_asks_first_and_ends_only_that_sleep(ana):
    result = enqueue(lambda job: [job.sleep("first", "1d"), job.sleep("second", "1d")])
    drain()
    page = page_of(ana, result)
    assert (f"Wake job {result.id}" in page.text, "Run now" in page.text) == (True, False)
    question = ana.press(page.button("run_now"))
    assert f"Wake job {result.id}?" in question.text
    assert row(result).state == "scheduled"
    assert f"Woke job {result.id}." in ana.answer(question).text
    drain()
    assert Step.objects.get(state="parked").name == "second"
    assert bus("run-now", result.id).out == f"Woke job {result.id}.\n"


def test_run_now_leaves_a_wait_for_an_event_and_says_why(ana):
    waiter = enqueue(lambda job, waits: job.receive("go") if waits else job.sleep("nap", "1d"), 1)
    enqueue(code["job"], 0)
    drain()
    with pytest.raises(WrongState, match=r"waits for an event.*djbus\.publish"):
        djbus.run_now(waiter)
    why = f"Job {waiter.id} waits for an event, and so cannot be run now. Publish"
    refused = bus("run-now", waiter.id)
    assert (refused.code > 0, why in refused.err) == (True, True)
    assert "/actions/run_now/" not in page_of(ana, waiter).html
    assert why in ana.press(f"/bus/actions/run_now/?job={waiter.id}").text

    question = ana.press("/bus/actions/run_now/?scope=all")
    assert f"1 job sleeps, and skips the rest of that sleep. {why}" in question.text
    assert why in ana.answer(question).text
    assert row(waiter).state == "scheduled"


def test_publishing_says_whom_it_reaches_and_happens_once(ana):
    event_rows.register("hooks.crm", "approvals.yes")

    def listen(job):
        return [job.receive("approvals.no", "approvals.yes").payload for _ in range(2)]

    first, second = enqueue(listen), enqueue(listen)
    drain()
    url = page_of(ana, first).button("publish")
    blind = staff("view_bus", "operate_bus")
    assert "/actions/publish/" not in page_of(blind, first).html
    assert blind.post(url).status_code == 403

    question = ana.press(url)
    assert "approvals.yes reaches 1 other waiting job and 1 subscriber." in question.text
    assert "approvals.no reaches 1 other waiting job and 0 subscribers." in question.text
    assert "cannot be read as JSON" in ana.answer(question, payload="{").text
    report = ana.answer(question, topic="1.1", payload='{"by": 7}')
    assert "It reached 2 waiting jobs and 1 subscriber." in report.text
    ana.answer(question, topic="1.1")
    Job.objects.exclude(event=None).delete()
    drain()
    ana.answer(question, topic="2.1")
    assert PublishedEvent.objects.count() == Activity.objects.count() == 1

    assert "reaches 2 waiting jobs and 0 subscribers" in bus("publish", "approvals.no").err
    assert bus("publish", "approvals.*", "-y").code == 2
    assert bus("publish", "approvals.no", "--payload", "{", "-y").code == 2
    assert "on `approvals.no`" in bus("publish", "approvals.no", "--payload", "[1]", "-y").out
    drain()
    assert returned(first) == returned(second) == [{"by": 7}, [1]]
    assert "does not wait for an event any more" in ana.press(url).text


def test_redrive_from_a_step_runs_it_and_all_later_ones_again(ledger, heard):
    result = died(order)
    for wrong, words in [("mail", "one: 2, 4"), ("gone", "no step"), (10**30, "no step")]:
        with pytest.raises(InvalidOption, match=words):
            djbus.redrive(result, from_step=wrong)
    with pytest.raises(InvalidOption, match="not both"):
        djbus.redrive(result, from_step=1, skip_row=True)
    with pytest.raises(WrongState, match="none to skip"):
        djbus.redrive(result, skip_row=True)

    djbus.redrive(result, from_step="invoice")
    drain()
    assert (returned(result), runs(ledger)) == ("ship", [1, 1, 2, 2, 2])
    assert heard == [{"step": "invoice", "number": 3}]
    with pytest.raises(WrongState, match="only a dead job"):
        djbus.redrive(result, from_step=1)


def test_command_line_names_what_will_run_again(ledger):
    result = died(order)
    asked = bus("redrive", result.id, "--from-step", "4", typing="n\n")
    assert "2 steps are forgotten, and run again: `mail` and `ship`." in asked.err
    assert bus("redrive", "--all", "--from-step", "4").code == 2
    assert Step.objects.count() == 5

    done = bus("dlq", "retry", result.id, "--from-step", "4", "-y")
    assert done.out == f"Redrove job {result.id} from step 4, `mail`.\n"
    drain()
    assert runs(ledger) == [1, 1, 1, 2, 2]


def test_page_redrives_from_a_step_and_hides_names_without_payloads(ana, ledger):
    result, blind = died(order), staff("view_bus", "operate_bus")
    page = page_of(ana, result)
    assert "/actions/skip_row/" not in page.html
    url = page.button("redrive_from")
    assert "invoice" not in blind.press(url).text + blind.confirm(url, step=3).text

    question = ana.confirm(url, step=3)
    assert "run again: invoice, mail and ship." in question.text
    assert "A call makes new child jobs." in question.text
    assert "from step 3, invoice." in ana.answer(question).text
    drain()
    assert runs(ledger) == [1, 1, 2, 2, 2]
    log = blind.open("/bus/activity/").text
    assert ("from step 3." in log, "invoice" in log) == (True, False)


def test_refused_redrive_changes_no_step(ana, heard):
    code["job"] = walk
    result = only.enqueue()
    drain()
    holder, before = only.enqueue(), list(Step.objects.values())
    for option in ({"from_step": "walk"}, {"skip_row": True}):
        with pytest.raises(DuplicateJob):
            djbus.redrive(result, **option)
    report = ana.confirm(page_of(ana, result).button("skip_row"))
    assert f"Job {holder.id} holds the unique key" in report.text
    assert (list(Step.objects.values()), heard, Activity.objects.count()) == (before, [], 0)


def test_only_the_row_that_the_question_named_is_skipped(ana, heard):
    result = died(walk)
    question = ana.press(page_of(ana, result).button("skip_row"))
    assert "Skipped the row" in ana.answer(question).text
    assert f"never handles {heard[0]['row']}." in question.text
    drain()
    assert "redriven meanwhile" in ana.answer(question).text

    assert "Skipped the row" in bus("redrive", result.id, "--skip-row", "-y").out
    drain()
    assert (returned(result), len(heard)) == (2, 2)


def test_edit_keeps_finished_steps_and_enqueue_again_has_none(ana, ledger):
    result = died(order)
    question = ana.press(page_of(ana, result).button("edit"))
    assert "Steps that have finished keep their results" in question.text
    ana.answer(question)
    drain()
    assert runs(ledger) == [1, 1, 1, 1, 2]

    question = ana.press(page_of(ana, result).button("enqueue_again"))
    assert "starts with no steps" in question.text
    ana.answer(question)
    drain()
    assert runs(ledger) == [2, 2, 2, 2, 3]


@djbus.subscribe("operating.nap")
def napper(event):
    job = djbus.current_job()
    first = job.step("read", did, "read", event.payload)
    job.sleep("nap", "1d")
    return first


@djbus.subscribe("operating.never")
def other_napper(event):
    return djbus.current_job().step("read", did, "other", event.payload)


def test_sleeping_delivery_keeps_its_steps_when_edited_and_not_when_rerouted(ana, ledger):
    djbus.publish("operating.nap", 1)
    drain()
    job, until = Job.objects.values_list("id", "run_at").get()
    question = ana.press(page_of(ana, job).button("delivery_edit"))
    assert "keep their results" in question.text
    ana.answer(question, payload="2")
    drain()
    assert (Job.objects.get().run_at, len(ledger.starts("read"))) == (until, 1)

    question = ana.press(page_of(ana, job).button("delivery_reroute"))
    assert "Its steps are forgotten" in question.text
    ana.answer(question, subscriber=other_napper.module_path)
    drain()
    assert FinishedJob.objects.get(id=job).result == "2"
