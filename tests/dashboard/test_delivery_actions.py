import json

import pytest

import djbus
from djbus.models import Activity, Declaration, Job, PublishedEvent
from tests.cli.console import bus
from tests.dashboard import rows
from tests.dashboard.event_rows import BY_ID, ORDER, delivered, publish, register
from tests.dashboard.visitor import staff

EVENTS = "/bus/events/"


@pytest.fixture
def event(db):
    register("crm", "orders.#", queue_name="crm", max_attempts=9, **BY_ID)
    register("thank", "orders.#")
    return publish()


def button(visitor, event, action, subscriber):
    having = f"subscriber={subscriber}" if action == "replay" else f"job={event.jobs[subscriber]}"
    return visitor.refresh(f"{EVENTS}{event.id}/").button(action, having)


@pytest.mark.parametrize(
    ("action", "outcome", "said", "reason"),
    [
        ("delivery_handle", "succeeded", "Marked delivery {} as", "Marked as handled by ana"),
        ("delivery_discard", "discarded", "Discarded delivery {}.", "Discarded by ana"),
    ],
)
def test_waiting_or_dead_delivery_is_ended_alone(ana, event, action, outcome, said, reason):
    unfit = publish(payload={})
    tried = rows.job("dead", event=event.id)

    for job in (event.jobs["crm"], unfit.jobs["crm"], tried):
        url = ana.refresh(f"/bus/jobs/{job}/").button(action)
        assert said.format(job) in ana.confirm(url).text
        assert rows.state_of(job) == outcome
        timeline = ana.refresh(f"/bus/jobs/{job}/").one(class_="bus-timeline")
        assert timeline.all("li")[0].text.startswith(reason)
        assert "Nothing was done" in ana.press(url, confirm=1).text

    assert {rows.state_of(one.jobs["thank"]) for one in (event, unfit)} == {"ready"}


def test_no_action_of_a_delivery_reaches_a_plain_job_or_a_running_one(ana, event):
    ids = [rows.job(), rows.job("dead"), rows.job("running", event=event.id)]

    for verb in ("handle", "discard", "edit", "reroute"):
        for job in ids:
            url = f"/bus/actions/delivery_{verb}/?job={job}"
            report = ana.press(url, confirm=1, payload="1", subscriber="thank")
            assert "Nothing was done" in report.text

    assert [rows.state_of(job) for job in ids] == ["ready", "dead", "running"]


def test_rerouted_delivery_takes_the_queue_attempts_and_keys_of_its_new_subscriber(ana, event):
    question = ana.press(button(ana, event, "delivery_reroute", "thank"))
    assert [one.text for one in question.all("option")] == ["crm"]
    assert ana.answer(question, subscriber="nobody").all(class_="errorlist")

    ana.answer(question)

    job = Job.objects.get(id=event.jobs["thank"])
    assert (job.task, job.queue, job.max_attempts) == ("crm", "crm", 9)
    assert job.order_key == "order:order:7"
    assert "Rerouted to crm." in ana.refresh(f"{EVENTS}{event.id}/").text


def test_rerouting_to_a_subscriber_that_cannot_take_it_changes_nothing(ana, event):
    unfit = publish(payload={"k-secret": 1})
    url = button(ana, unfit, "delivery_reroute", "thank")

    refusal = staff("view_bus", "operate_bus").confirm(url)

    assert "templates do not fit" in refusal.one(class_="errorlist").text
    assert Job.objects.get(id=unfit.jobs["thank"]).task == "thank"


def test_edit_never_saves_the_marker_and_changes_that_delivery_alone(ana, event):
    url, job = button(ana, event, "delivery_edit", "crm"), event.jobs["crm"]
    assert staff("view_bus", "operate_bus").post(url).status_code == 403
    question = ana.press(url)
    assert json.loads(question.fields["payload"][0]) == {"id": 7, "card": {"token": "[redacted]"}}

    for typed, words in {
        '{"id": 7, "note": "[redacted]"}': "stands for a hidden value",
        '{"id": 7, "a": ["\\u005bREDACTED]"]}': "stands for a hidden value",
        "{": "cannot be read as JSON",
        '{"number": 8}': "KeyError: 'id'",
    }.items():
        assert words in ana.answer(question, payload=typed).one(class_="errorlist").text
        assert delivered(job) == ORDER
    ana.answer(question, payload='{"id": 8}')

    assert (delivered(job), Job.objects.get(id=job).order_key) == ({"id": 8}, "order:order:8")
    assert delivered(event.jobs["thank"]) == ORDER
    assert json.loads(PublishedEvent.objects.get().payload) == ORDER


def test_edit_that_would_make_a_duplicate_is_refused_and_changes_nothing(ana):
    register("crm", "#", unique=vars(djbus.Unique("{event.payload[id]}")))
    holder, waiting, dead = (publish(payload=one).jobs["crm"] for one in ({"id": 1}, ORDER, {}))

    for job, state, payload in ((waiting, "ready", ORDER), (dead, "dead", {})):
        refusal = ana.confirm(f"/bus/actions/delivery_edit/?job={job}", payload='{"id": 1}')
        assert f"Job {holder} holds the unique key" in refusal.one(class_="errorlist").text
        assert (rows.state_of(job), delivered(job)) == (state, payload)


def test_delivery_that_does_not_fit_says_so_until_it_or_its_subscriber_is_mended(ana, event):
    edited, redriven = (publish(payload={}).jobs["crm"] for _ in range(2))
    page = ana.refresh(f"/bus/jobs/{edited}/")
    assert page.one(class_="bus-timeline").all("b")[0].text.startswith("Not started: a template")

    refusal = ana.press(page.button("redrive")).text
    assert f"Delivery {edited} stayed dead, as its subscriber still cannot take" in refusal
    rows.job("dead")
    assert "2 deliveries stayed dead" in ana.confirm("/bus/actions/redrive/?scope=all").text

    ana.confirm(page.button("delivery_edit"), payload='{"id": 1}')
    register("crm", "orders.#")
    ana.press(f"/bus/actions/redrive/?job={redriven}")
    assert [rows.state_of(job) for job in (edited, redriven)] == ["ready", "ready"]


def test_replay_goes_to_one_subscriber_under_a_new_id(ana, event):
    ana.confirm(button(ana, event, "replay", "thank"))

    replay = PublishedEvent.objects.exclude(id=event.id).get()
    assert (replay.replayed_from, replay.payload) == (event.event_id, event.payload)
    assert [name for name, _ in replay.deliveries] == ["thank"]
    facts = ana.refresh(f"{EVENTS}{replay.id}/").one("dl")
    assert f"Replayed from{event.event_id}" in facts.text
    assert event.event_id in ana.refresh(facts.all("a")[-1]["href"]).column("History", "Id")


def test_replay_says_what_is_missing(ana, event):
    urls = {name: button(ana, event, "replay", name) for name in event.jobs}
    register("thank", "orders.#", lease=0)
    ana.confirm(ana.refresh(EVENTS).button("retire"))

    assert "no code declares this subscriber" in ana.refresh(f"{EVENTS}{event.id}/").text
    assert "No code declares the subscriber thank" in ana.confirm(urls["thank"]).text
    PublishedEvent.objects.all().delete()
    assert "The event is no longer kept" in ana.confirm(urls["crm"]).text
    assert Job.objects.count() == 2


def test_only_a_subscriber_that_no_running_code_has_can_be_retired(ana, event):
    register("thank", "orders.#", lease=0)
    assert set(publish().jobs) == {"crm", "thank"}

    assert "Running code declares" in ana.confirm("/bus/actions/retire/?subscriber=crm").text
    assert "Pending ones stay" in bus("subscribers", "retire", "thank").err
    pending = Job.objects.filter(task="thank").count()
    report = ana.confirm(ana.refresh(EVENTS).button("retire")).text
    assert f"Retired the subscriber thank. {pending} pending deliver" in report

    assert set(publish().jobs) == {"crm"}
    assert Declaration.objects.get(in_force=True).key == "crm"


def test_paused_subscriber_holds_its_own_deliveries_until_resumed(ana, event):
    def codes():
        return [djbus.why(event.jobs[name]).code for name in ("crm", "thank")]

    question = ana.press(ana.refresh(EVENTS).button("pause", "crm"))
    assert question.one("h2").text == "Pause the subscriber “crm”?"
    ana.answer(question, reason="Down")

    page = ana.refresh(EVENTS)
    assert codes() == ["task_paused", "no_worker"]
    assert page.column("Subscribers", "Status")[0].startswith("Paused Subscriber paused by ana ")
    assert page.column("Subscribers", "Actions") == ["Resume crm", "Pause thank"]
    ana.press(page.button("resume"))
    assert codes() == ["no_worker", "no_worker"]


def test_editing_and_enqueueing_again_pass_deliveries_over(ana, event):
    dead, done = (rows.job(state, event=event.id) for state in ("dead", "succeeded"))
    plain = rows.job("succeeded")
    Job.objects.all().delete()

    for url in (f"edit/?job={dead}", f"enqueue_again/?job={done}"):
        report = ana.press(f"/bus/actions/{url}", confirm=1, payload="{}")
        assert "not for deliveries" in report.text
    assert not Activity.objects.exists()
    ana.press("/bus/actions/enqueue_again/?scope=selected", confirm=1, id=[done, plain])
    ana.confirm(ana.refresh("/bus/queues/mail/").button("enqueue_again", "scope=all"))

    assert (Job.objects.count(), rows.state_of(dead)) == (2, "dead")
