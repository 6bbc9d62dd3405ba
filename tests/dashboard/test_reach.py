"""An action reaches the jobs that the operator was shown, and no others."""

from djbus.insight.jobs import selections
from djbus.models import DeadJob, FinishedJob, Job
from djbus.operations import bulk
from tests.dashboard import rows


def test_going_on_after_time_ran_out_repeats_no_job(ana, monkeypatch):
    monkeypatch.setattr(bulk, "LONGEST_RUN", 0)
    monkeypatch.setattr(selections, "_BATCH", 2)
    for number in range(5):
        rows.job("succeeded", args=[number])

    report = ana.confirm("/bus/actions/enqueue_again/?scope=all")
    while "Time ran out" in report.text:
        report = ana.confirm(report.button("enqueue_again"))

    assert sorted(Job.objects.values_list("payload")) == sorted(
        FinishedJob.objects.values_list("payload")
    )


def test_going_on_keeps_to_what_is_left_of_a_cap(ana, monkeypatch):
    monkeypatch.setattr(bulk, "LONGEST_RUN", 0)
    monkeypatch.setattr(selections, "_BATCH", 2)
    ids = rows.jobs(6, "dead")

    report = ana.confirm("/bus/actions/redrive/?scope=all", most=3)
    ana.confirm(report.button("redrive"))

    assert sorted(Job.objects.values_list("id", flat=True)) == ids[:3]


def test_jobs_that_came_to_match_during_the_question_are_asked_about(ana):
    later, _ = rows.job(), rows.job("retrying")
    question = ana.press("/bus/actions/cancel/?scope=all&state=retrying")
    Job.objects.filter(pk=later).update(state="retrying")

    again = ana.answer(question)

    assert ("Cancel 2 waiting jobs?" in again.text, Job.objects.count()) == (True, 2)
    assert "Cancelled 2 jobs" in ana.answer(again).text


def test_button_of_one_problem_spares_problems_with_longer_names(ana):
    meant = rows.job("dead", task="tasks.send", error_class="errors.Timeout")
    others = rows.jobs(2, "dead", task="tasks.send", error_class="requests.errors.Timeout")
    others += rows.jobs(2, "dead", task="shop.tasks.send", error_class="errors.Timeout")
    row = ana.refresh("/bus/dlq/").rows("Problems")[-1]

    assert ana.refresh(row["Jobs"].one("a")["href"]).jobs == [meant]
    ana.confirm(row["Actions"].all("button")[-1]["formaction"])

    assert sorted(DeadJob.objects.values_list("id", flat=True)) == others


def test_one_outcome_can_be_listed_and_enqueued_again(ana):
    ids = {state: rows.job(state, args=[state]) for state in rows.OUTCOMES}

    for state, job in ids.items():
        assert ana.refresh("/bus/jobs/", state=state).jobs == [job]
    ana.confirm(ana.refresh("/bus/jobs/", state="discarded").button("enqueue_again", "scope=all"))

    assert Job.objects.get().payload == FinishedJob.objects.get(outcome="discarded").payload


def test_moment_of_a_question_may_have_any_offset(ana):
    job = rows.job("dead")

    ana.press("/bus/actions/discard/?scope=all", confirm=1, as_of=f"{job} 2999-01-01T00:00+20:00")

    assert rows.state_of(job) == "discarded"


def test_job_that_is_blocked_on_no_known_key_can_be_seen_and_cancelled(ana):
    job = rows.job()
    Job.objects.update(state="blocked")

    page = ana.refresh("/bus/jobs/", state="blocked")
    ana.confirm(page.button("cancel", "job="))

    assert (page.jobs, rows.state_of(job)) == ([job], "cancelled")


def test_job_that_is_not_enqueued_again_names_the_holder_of_its_unique_key(ana):
    job, duplicate = rows.job("succeeded", unique="a"), rows.job(unique="a")
    rows.job("succeeded", unique="b")

    for query in (f"job={job}", "scope=all"):
        report = ana.press(f"/bus/actions/enqueue_again/?{query}", confirm=1).text
        assert f"Job {duplicate} holds the unique key of job {job}." in report
        assert "in a state" not in report
    assert Job.objects.count() == 2
