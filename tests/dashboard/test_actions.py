import json

import pytest

import djbus
from djbus.models import Activity, DeadJob, FinishedJob, Job, Queue
from djbus.operations import bulk
from tests.dashboard import rows
from tests.dashboard.document import Document
from tests.dashboard.visitor import HTMX

# The page that offers it, the state that it takes, the state that it leaves, and its report.
EFFECTS = {
    "run_now": ("/bus/jobs/", "scheduled", "ready", "Put"),
    "cancel": ("/bus/jobs/", "ready", "cancelled", "Cancelled"),
    "enqueue_again": ("/bus/jobs/", "succeeded", "succeeded", "Enqueued again"),
    "redrive": ("/bus/dlq/", "dead", "ready", "Redrove"),
    "discard": ("/bus/dlq/", "dead", "discarded", "Discarded"),
}
each_action = pytest.mark.parametrize("name", EFFECTS)


def reached(name, ids):
    if name == "enqueue_again":
        copies = set(Job.objects.values_list("payload", flat=True))
        return [job for job in ids if FinishedJob.objects.get(pk=job).payload in copies]
    return [job for job in ids if rows.state_of(job) == EFFECTS[name][2]]


def distinct(name, queues):
    return [rows.job(EFFECTS[name][1], queue=queue, args=[n]) for n, queue in enumerate(queues)]


def assert_on_record(ana, report, words):
    [entry] = ana.refresh("/bus/activity/").rows("Activity")
    assert words in entry["What"].text
    assert entry["What"].text in report.text
    assert entry["Who"].text == "ana"


@each_action
def test_action_on_one_job_reaches_only_it_and_asks_first_if_destructive(ana, name):
    page, _, _, verb = EFFECTS[name]
    ids = distinct(name, ["mail"] * 2)

    report = ana.press(ana.refresh(page).button(name, f"job={ids[0]}"))
    if name in ("cancel", "discard"):
        assert reached(name, ids) == []
        report = ana.answer(report)

    assert reached(name, ids) == ids[:1]
    assert "bus:done" in report.response["HX-Trigger"]
    assert_on_record(ana, report, verb)


@each_action
def test_action_on_the_selected_counts_them_and_says_how_many_it_passed_over(ana, name):
    state = "dead" if name == "cancel" else "running"
    ids, other = distinct(name, ["mail"] * 3), rows.job(state)
    url = ana.refresh(EFFECTS[name][0]).button(name, "scope=selected")

    question = ana.press(url, id=[ids[0], ids[2], other])
    assert " 2 " in question.one("h2").text
    report = ana.answer(question)

    assert reached(name, ids) == [ids[0], ids[2]]
    assert rows.state_of(other) == state
    has_other_causes = name in ("redrive", "enqueue_again")
    why = "passed over" if has_other_causes else "not in a state for that"
    assert f"1 other was {why}" in report.text
    assert_on_record(ana, report, "2 jobs")


@each_action
def test_action_on_all_that_match_spares_others_and_those_that_came_later(ana, name):
    ids = distinct(name, ["mail", "pdf", "mail"])
    page = ana.refresh(EFFECTS[name][0], queue="mail")
    question = ana.press(page.button(name, "scope=all&state="))
    assert " 2 " in question.one("h2").text
    assert "queue: mail" in question.text
    late = rows.job(EFFECTS[name][1], args=["late"])

    report = ana.answer(question)

    assert reached(name, [*ids, late]) == [ids[0], ids[2]]
    assert_on_record(ana, report, "2 jobs (queue: mail)")


def test_older_job_that_dies_after_the_confirmation_is_spared(ana):
    older, _ = rows.job("dead", queue="pdf"), rows.job("dead")
    question = ana.press("/bus/actions/discard/?scope=all&queue=mail")
    DeadJob.objects.filter(pk=older).update(queue="mail", finished_at=rows.ago(seconds=-1))

    ana.answer(question)

    assert [job.id for job in DeadJob.objects.all()] == [older]


def test_all_that_match_means_the_open_tab(ana):
    ready, scheduled = rows.job(), rows.job("scheduled")

    ana.confirm(ana.refresh("/bus/jobs/", state="Scheduled").button("cancel", "scope=all"))

    assert [rows.state_of(ready), rows.state_of(scheduled)] == ["ready", "cancelled"]


def test_several_batches_make_one_record(ana):
    rows.jobs(2100)
    question = ana.press("/bus/actions/cancel/?scope=all")
    assert question.one("h2").text == "Cancel 2,100 waiting jobs?"

    assert_on_record(ana, ana.answer(question), "Cancelled 2,100 jobs.")
    assert FinishedJob.objects.filter(outcome="cancelled", ended_by="ana").count() == 2100


def test_action_that_runs_out_of_time_says_how_far_it_got(ana, monkeypatch):
    monkeypatch.setattr(bulk, "LONGEST_RUN", 0)
    rows.jobs(1001)

    report = ana.confirm("/bus/actions/cancel/?scope=all")

    assert_on_record(ana, report, "Cancelled 1,000 jobs. Time ran out")
    assert Job.objects.count() == 1


def test_filter_that_cannot_be_read_reaches_nothing(ana):
    job = rows.job()
    filters = ["since=soon", "until=2026-13-01", "queue=%00", "q=" + "9" * 30, "state=redy"]
    filters += ["task=" + "x" * 501, "only=%00", "error=TimeoutError", "qeue=pdf"]
    attempts = [(f"scope=all&{one}", {}) for one in filters]
    attempts += [("scope=all", {"as_of": text}) for text in ("soon", "1 \0", f"{job} 2026-13-01")]
    attempts += [("scope=selected", {}), ("scope=selected", {"id": "x"}), ("job=", {})]

    for query, data in attempts:
        report = ana.press(f"/bus/actions/cancel/?{query}", confirm=1, **data)
        assert "Nothing was done" in report.text, query
    assert rows.state_of(job) == "ready"
    assert not Activity.objects.exists()


def test_action_that_names_nothing_is_not_found(ana):
    for rest in ("cancel/", "explode/?job=1", "edit/?scope=all", "pause/", "pause/?queue=%00"):
        assert ana.post(f"/bus/actions/{rest}", {"confirm": 1}).status_code == 404


def test_confirming_twice_acts_once(ana):
    question = ana.press(f"/bus/actions/cancel/?job={rows.job()}")
    ana.answer(question)

    assert "Nothing was done" in ana.answer(question).text
    assert Activity.objects.count() == 1


def test_without_htmx_the_question_is_a_page_and_the_report_a_message(ana):
    rows.jobs(2)
    back = "/bus/jobs/?state=ready"
    question = Document(ana.post(ana.open(back).button("cancel", "scope=all"), {"next": back}))
    assert "Cancel 2 waiting jobs?" in question.one(id="content").one("h1").text

    done = ana.post(question.one("form", class_="bus-question")["action"], question.fields)

    assert done["Location"] == back
    assert "Cancelled 2 jobs (state: ready)." in ana.open(back).one(class_="messagelist").text


def test_way_back_never_leaves_the_site(ana):
    for back in ("//example.com/", "https://example.com/", "/\\example.com", "/bus/\n", "bus"):
        assert ana.post("/bus/actions/run_now/?job=1", {"next": back})["Location"] == "/bus/"


def test_redrive_takes_the_oldest_up_to_the_cap_to_another_queue(ana):
    ids = rows.jobs(5, "dead")

    report = ana.confirm("/bus/actions/redrive/?scope=all", most=" 3 ", queue=" slow ")

    waiting = Job.objects.order_by("position").values_list("id", "queue")
    assert list(waiting) == [(job, "slow") for job in ids[:3]]
    assert_on_record(ana, report, "Redrove 3 jobs to the queue slow.")


def test_redrive_asks_again_about_a_wrong_cap_or_queue_and_keeps_its_choice(ana):
    first = rows.job("dead")
    question = ana.press("/bus/actions/redrive/?scope=all")
    rows.job("dead")

    for wrong in ({"most": "0"}, {"most": "x"}, {"queue": "a\tb"}, {"queue": "\0"}):
        question = ana.answer(question, **{"most": "", "queue": "", **wrong})
        assert question.all(class_="errorlist")
    ana.answer(question, most="", queue="")

    assert [job.id for job in Job.objects.all()] == [first]


def test_problem_is_redriven_without_the_others(ana):
    ids = rows.jobs(2, "dead")
    rows.job("dead", error_class="builtins.KeyError")
    rows.job("dead", task=f"old.{rows.TASK}")

    ana.confirm(ana.refresh("/bus/dlq/").button("redrive", "error=builtins.TimeoutError"))

    assert sorted(job.id for job in Job.objects.all()) == ids


def test_edit_redrives_with_the_new_arguments_and_refuses_what_is_not_arguments(ana):
    job = rows.job("dead", args=[1], kwargs={"to": "a"})
    question = ana.press(ana.refresh(f"/bus/jobs/{job}/").button("edit"))
    assert json.loads(question.fields["payload"][0]) == {"args": [1], "kwargs": {"to": "a"}}

    wrong = ["", "[1]", "{", '{"args": {}}', '{"args": [NaN]}', '{"args": [1e999]}', "[" * 9999]
    wrong += ['{"args": ["\\u0000"]}', '{"args": [{"__djbus__": ["uuid", "x"]}]}', '{"arg": []}']
    for text in wrong:
        assert ana.answer(question, payload=text).all(class_="errorlist"), text[:50]
    report = ana.answer(question, payload='{"args": [2], "kwargs": {"to": "é"}}')

    assert json.loads(Job.objects.get(pk=job).payload) == [[2], {"to": "é"}]
    assert_on_record(ana, report, f"Edited the arguments of job {job}")


def test_purge_empties_that_very_queue_and_leaves_running_jobs(ana):
    waiting = [rows.job(state) for state in ("ready", "scheduled", "retrying")]
    spared = {rows.job("running"), rows.job(queue="Mail")}
    question = ana.press(ana.refresh("/bus/queues/mail/", state="ready").button("purge"))
    assert question.one("h2").text == "Purge 3 waiting jobs?"

    report = ana.answer(question)

    assert {rows.state_of(job) for job in waiting} == {"discarded"}
    assert {job.id for job in Job.objects.all()} == spared
    assert_on_record(ana, report, "Purged 3 jobs (queue: mail).")


def test_pause_says_who_and_why_until_it_is_resumed(ana):
    job = rows.job()

    report = ana.confirm(ana.refresh("/bus/queues/").button("pause"), reason="SMTP is down")

    assert_on_record(ana, report, "Paused the queue mail: SMTP is down")
    for url in ("/bus/", "/bus/queues/mail/", f"/bus/jobs/{job}/"):
        assert "Queue paused by ana" in ana.refresh(url).text
    resume = ana.refresh("/bus/").button("resume")
    assert "Resumed the queue mail." in ana.press(resume).text
    assert "was not paused" in ana.press(resume).text
    assert ana.refresh("/bus/activity/").column("Activity", "Who") == ["ana", "ana"]


def test_queue_is_deleted_only_while_it_is_empty(ana):
    Queue.objects.create(name="mail")
    question = ana.press(ana.refresh("/bus/queues/mail/").button("delete"))
    rows.job("scheduled")

    assert "was not deleted" in ana.answer(question).text
    assert "/actions/delete/" not in ana.refresh("/bus/queues/mail/").html
    Job.objects.all().delete()
    done = ana.post("/bus/actions/delete/?queue=mail", question.fields, HTMX)

    assert done["HX-Redirect"] == "/bus/queues/"
    assert_on_record(ana, ana.open("/bus/queues/"), "Deleted the queue mail.")
    assert not Queue.objects.exists()


def test_purge_spares_a_job_that_was_redriven_after_the_confirmation(ana):
    early, late, _ = rows.job("dead"), rows.job("dead"), rows.job()
    djbus.redrive(early)
    question = ana.press(ana.refresh("/bus/queues/mail/").button("purge"))
    assert question.one("h2").text == "Purge 2 waiting jobs?"
    djbus.redrive(late)

    ana.answer(question)

    assert [job.id for job in Job.objects.all()] == [late]
