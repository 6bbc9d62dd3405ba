import pytest

from djbus.models import Activity, DeadJob, Job, Process, Queue, TaskPause
from djbus.operations import bulk
from tests.cli.console import Tty, bus, data
from tests.dashboard import batch_rows, entry_rows, event_rows, graph_rows, rows
from tests.dashboard.rows import state_of

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(("typing", "code"), [(None, 1), ("", 1), ("n\n", 1), (" Yes\n", 0)])
def test_only_a_yes_lets_a_destructive_action_go_ahead(typing, code):
    job = rows.job()

    outcome = bus("purge", "mail", typing=typing)

    assert "Purge 1 waiting job?" in outcome.err
    assert (outcome.code, state_of(job)) == (code, "ready" if code else "discarded")


def test_a_long_purge_shows_progress_ends_and_is_one_record(monkeypatch):
    monkeypatch.setattr(bulk, "LONGEST_RUN", 0)
    rows.jobs(1001)
    spared = {rows.job("running"), rows.job(queue="pdf")}

    outcome = bus("purge", "Mail", "--yes", typing="")

    assert "1001/1001" in outcome.err
    assert set(Job.objects.values_list("id", flat=True)) == spared
    [record] = data("activity")["items"]
    assert outcome.out.strip() == record["text"] == "Purged 1,001 jobs (queue: Mail)."
    assert record["by"].endswith("(command line)")


def test_purge_says_that_it_spared_deliveries():
    event_rows.register("hooks.crm", "orders.#")
    event_rows.publish()

    assert "Add --deliveries" in bus("purge", "mail", "--yes").err
    assert data("purge", "mail", "--yes", "--deliveries")["done"][0]["facts"]["count"] == 1


def test_question_warns_if_other_jobs_would_be_cancelled_too():
    needed, alone = rows.job(queue="pdf"), rows.job(queue="sms")
    graph_rows.after([needed])
    lines = [("cancel", needed), ("purge", "pdf"), ("cancel", alone), ("purge", "sms")]

    warned = ["is cancelled too" in bus(*words).err for words in lines]

    assert warned == [True, True, False, False]


def test_cancel_does_what_it_can_and_names_the_rest():
    ready, running, done = map(rows.job, ("ready", "running", "succeeded"))

    outcome = bus("cancel", ready, running, done, 999999999, "-y")

    assert outcome.out == f"Cancelled job {ready}. Asked job {running} to stop.\n"
    assert outcome.code == 1
    assert f"job {done} is 'succeeded'" in outcome.err
    assert "no job 999999999" in outcome.err


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["--task", ""],
        ["--since", "soon"],
        ["--task", "other", "--task", "send"],
        ["1", "--all"],
    ],
)
def test_a_doubtful_choice_reaches_no_job(words):
    rows.job("dead")

    assert bus("dlq", "discard", "--yes", *words).code
    assert DeadJob.objects.count() == 1


def test_a_filter_before_the_subcommand_is_not_passed_over():
    rows.job("dead")

    assert "--queue cannot come before" in bus("dlq", "--queue=x", "discard", "--all", "-y").err
    assert DeadJob.objects.count() == 1


def test_dead_jobs_are_retried_by_id_or_by_filter():
    first, second, third = rows.jobs(3, "dead")
    other = rows.job("dead", error_class="builtins.KeyError")

    assert bus("dlq", "retry", first).code == 0
    assert bus("dlq", "retry", "--error=timeouterror", "--most=1", "--to=slow", "-y").code == 0
    assert bus("dlq", "discard", "--error", "KeyError", "-y").code == 0

    assert dict(Job.objects.values_list("id", "queue")) == {first: "mail", second: "slow"}
    assert (state_of(third), state_of(other)) == ("dead", "discarded")


def test_run_now():
    job = rows.job("scheduled")

    assert (bus("run-now", job).code, state_of(job)) == (0, "ready")


def test_pausing_finds_what_was_meant_and_doubts_a_typo():
    rows.job()

    assert bus("pause", " MAIL", "--reason", "SMTP is down", "--until", "PT2H").err.startswith(
        "It resumes by itself at 2"
    )
    assert Queue.objects.get(name="mail").paused_until > rows.ago(minutes=-119)
    assert "Did you mean 'mail'?" in bus("resume", "mial").err
    assert bus("resume", "mail").out == "Resumed the queue `mail`.\n"
    assert bus("resume", "mail")[:2] == (0, "`mail` was not paused.\n")
    assert "Did you mean 'mail'?" in bus("pause", "mial").err
    assert bus("pause", "mail", "--until", "2020-01-01").code == 2
    assert bus("pause", "--task", "nonesuch").code == 1
    assert bus("pause", "--task", "Shop.tasks.send").code == 0
    assert TaskPause.objects.get().name == rows.TASK


@pytest.mark.parametrize("kind", ["deploy", "recurring"])
def test_entries_are_run_disabled_and_enabled(kind):
    entry_rows.declare("v2", {"warm": entry_rows.NOOP}, {"warm": entry_rows.DAILY})

    job = data(kind, "run", "Warm")["done"][0]["facts"]["job"]

    assert [run["job"] for run in data(kind, "runs", "warm")["items"]] == [job]
    assert bus(kind, "disable", "warm").code == 0
    assert entry_rows.MODELS[kind].objects.get().disabled_at
    assert [bool(data(kind, "enable", "warm")["done"]) for _ in range(2)] == [True, False]
    assert bus(kind, "run", "cold").code == 1


def test_processes_locks_and_batches_are_acted_on():
    worker, holder = rows.process(), rows.job(unique="shop:7")
    batch = batch_rows.batch(members=[member := rows.job()])

    assert bus("processes", "quiet", worker.id).code == 0
    assert bus("processes", "stop", worker.id).code == 1
    assert Process.objects.get().wish == "quiet"
    assert "is alive" in bus("locks", "release", "unique", holder, typing="y\n").err
    assert Job.objects.get(id=holder).unique_key is None
    assert bus("locks", "release", "order", holder, "-y").code == 1
    assert bus("batches", "cancel", batch, "-y").code == 0
    assert state_of(member) == "cancelled"
    assert Activity.objects.count() == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["pause", "*"], "not a pattern"),
        (["pause", "mail,pdf"], "not a pattern"),
        (["pause", "--task", "shop.tasks.*"], "not a pattern"),
        (["pause", "mail", "--until", " "], "--until is empty"),
        (["purge", "ma*", "-y"], "not a pattern"),
        (["purge", "", "-y"], "The queue must be"),
        (["dlq", "retry", "--all", "--to", "*", "-y"], "not a pattern"),
    ],
)
def test_what_would_only_seem_to_work_is_refused(words, cause):
    rows.job(), rows.job("dead")

    outcome = bus(*words)

    assert (outcome.code, cause in outcome.err) == (2, True), outcome.err
    assert not Activity.objects.exists()


def test_a_misspelt_queue_gets_a_remark():
    rows.job()

    assert "Did you mean 'mail'?" in bus("purge", "mial", "-y").err
    assert "Did you mean 'mail'?" in bus("dlq", "retry", rows.job("dead"), "--to", "mial").err


def test_ctrl_c_at_the_question_does_nothing(monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Tty, "readline", interrupt)
    job = rows.job()

    outcome = bus("cancel", job, typing="")

    assert (outcome.code, state_of(job)) == (130, "ready")
    assert outcome.err.endswith("[y/N] \nNothing was done.")
