"""What the Events page, an event's page and the Jobs page show of events."""

import djbus
from djbus.models import Declaration, FinishedJob, Job, PublishedEvent
from tests.dashboard import rows
from tests.dashboard.event_rows import BY_ID, publish, register

EVENTS = "/bus/events/"
PENDING = "Pending deliveries"


def by_subscriber(page):
    return {row["Subscriber"].text: row for row in page.rows("Subscribers")}


def test_each_tab_counts_and_lists_its_own_deliveries_with_the_reason(ana):
    worker = rows.process(queues=["mail"]).id
    register("shop.thank", "orders.#", max_attempts=3)
    event = publish()
    states = {"Scheduled": "scheduled", "Handling": "running", "Retrying": "retrying"}
    states |= {"Blocked": "blocked", "Dead": "dead"}
    ids = {tab: rows.job(state, event=event.id) for tab, state in states.items()}
    ids["Ready"] = event.jobs["shop.thank"]
    Job.objects.filter(state="running").update(process=worker)
    for state in rows.STATES:
        rows.job(state, queue="other")

    page = ana.refresh(EVENTS)

    assert page.tabs == {"All": "5", **dict.fromkeys(ids, "1")}
    first = page.rows(PENDING)[0]
    facts = [first[name].text for name in ("Topic", "Subscriber", "Attempts")]
    assert facts == ["orders.paid", "shop.thank", "0 / 3"]
    assert first["Reason"].text == "Ready It is next in its queue, and a thread is free."
    for link in page.one("nav", aria_label="States").all("a")[1:]:
        assert ana.refresh(link["href"]).column(PENDING, "Job") == [str(ids[link.text.split()[0]])]
    own = ana.refresh(by_subscriber(page)["shop.thank"]["Subscriber"].one("a")["href"])
    assert (own.tabs["All"], own.column(PENDING, "Job")) == ("1", [str(ids["Ready"])])


def test_history_has_pages_of_its_own(ana):
    register("shop.thank", "#")
    djbus.publish_many([(f"n.{n}", n) for n in range(30)])
    first = ana.refresh(EVENTS)

    second = ana.refresh(first.one("nav", aria_label="Pages of History").one(rel="next")["href"])

    assert second.column("History", "Topic") == [f"n.{n}" for n in (4, 3, 2, 1, 0)]
    assert second.column(PENDING, "Job") == first.column(PENDING, "Job")


def test_history_is_searched_by_topic_pattern_or_id(ana):
    register("shop.thank", "orders.#")
    for topic in ("orders.eu.paid", "orders.paid", "stock.low"):
        publish(topic, event_id=f"id-{len(topic)}")
    wanted = {
        "orders.paid": ["orders.paid"],
        " PAID ": ["orders.paid", "orders.eu.paid"],
        "orders.*": ["orders.paid"],
        "#.eu.#": ["orders.eu.paid"],
        "ID-9": ["stock.low"],
        "a*(": [],
    }

    found = {q: ana.refresh(EVENTS, q=q).column("History", "Topic") for q in wanted}

    assert found == wanted
    summaries = ana.refresh(EVENTS).column("History", "Deliveries")
    assert summaries == ["Unrouted No subscriber matched.", "Ready 1", "Ready 1"]


def test_event_shows_its_payload_and_what_happened_at_each_subscriber(ana):
    for name in ("cancelled", "forgotten", "waiting"):
        register(name, "orders.#")
    register("unfit", "orders.#", **BY_ID)
    event = publish(payload={"number": 7, "token": "hush"}, headers={"api_key": "hush"})
    register("late", "#")
    register("elsewhere", "stock.#")
    for name in ("cancelled", "forgotten"):
        djbus.cancel(event.jobs[name])
    FinishedJob.objects.filter(id=event.jobs["forgotten"]).delete()

    page = ana.refresh(f"{EVENTS}{event.id}/")

    assert page.one(id="payload").text == '{"number": 7, "token": "[redacted]"}'
    assert "hush" not in page.html
    fates = {name: row["What happened"].text for name, row in by_subscriber(page).items()}
    words = {"cancelled": "It will not run", "forgotten": "no longer kept", "late": "did not get"}
    words |= {"waiting": "No live worker serves mail", "unfit": "does not fit the event"}
    assert set(fates) == set(words)
    assert all(words[name] in fates[name] for name in fates), fates


def test_delivery_under_a_former_name_counts_for_the_renamed_subscriber(ana):
    register("old", "orders.#")
    event = publish()
    Declaration.objects.all().delete()
    register("new", "orders.#", aliases=["old"])

    page = ana.refresh(f"{EVENTS}{event.id}/")

    assert list(by_subscriber(page)) == ["old"]
    assert "cannot be replayed" not in page.text


def test_event_that_is_unrouted_or_gone_says_so(ana):
    url = f"{EVENTS}{publish().id}/"

    page = ana.refresh(url)
    PublishedEvent.objects.all().delete()

    assert page.one(class_="bus-lead").text.startswith("Unrouted")
    assert "cannot be replayed: no subscriber has a pattern" in page.text
    assert "no longer kept" in ana.refresh(url).text


def test_subscribers_show_their_figures_and_whether_a_worker_will_run_them(ana):
    rows.process(queues=["mail"])
    rows.process(queues=["sms"], beat_at=rows.ago(hours=1))
    register("served", "orders.paid", "orders.*.paid", **BY_ID)
    for queue in ("pdf", "sms", "held"):
        register(queue, "none", queue_name=queue)
    register("gone", "none", queue_name="pdf", lease=0)
    djbus.pause("held")
    djbus.publish_many([("orders.paid", payload) for payload in ({"id": 1}, {"id": 2}, {})])
    rows.figures(task="served")

    table = by_subscriber(ana.refresh(EVENTS))

    figures = ("Queue", "Backlog", "Failures, last hour", "Dead")
    assert [table["served"][name].text for name in figures] == ["mail", "2", "34", "1"]
    patterns = table["served"]["Patterns"].all("code")
    assert [one.text for one in patterns] == ["orders.paid", "orders.*.paid"]
    for name, words in {
        "served": "Active 1 healthy worker will run it.",
        "pdf": "No worker No live worker serves pdf.",
        "sms": "No worker No worker that serves sms is taking jobs.",
        "held": "Held Queue paused",
        "gone": "Not declared No running code has it",
    }.items():
        assert table[name]["Status"].text.startswith(words)
    assert [name for name, row in table.items() if "Retire" in row["Actions"].text] == ["gone"]


def test_jobs_page_and_its_bulk_actions_leave_deliveries_alone_and_say_where_they_are(ana):
    job = rows.job("scheduled")
    assert not ana.refresh("/bus/jobs/").all(id="bus-deliveries")
    register("shop.thank", "#")
    delivery = publish(delay=3600).jobs["shop.thank"]

    page = ana.refresh("/bus/jobs/")
    for action in ("run_now", "cancel"):
        ana.confirm(page.button(action, "scope=all"))

    assert (page.jobs, page.tabs["Scheduled"]) == ([job], "1")
    assert (rows.state_of(job), rows.state_of(delivery)) == ("cancelled", "scheduled")
    pointer = page.one(id="bus-deliveries")
    assert "Events has 1 pending" in pointer.text
    events, include = (link["href"] for link in pointer.all("a"))
    assert (events, ana.refresh(include).jobs) == (EVENTS, [delivery, job])


def test_page_of_a_queue_shows_and_purges_both(ana):
    register("shop.thank", "#")
    ids = [rows.job(), publish().jobs["shop.thank"]]

    page = ana.refresh("/bus/queues/mail/")
    ana.confirm(page.button("purge"))

    assert (page.jobs, page.tabs["Ready"]) == (ids[::-1], "2")
    assert [rows.state_of(job) for job in ids] == ["discarded"] * 2
