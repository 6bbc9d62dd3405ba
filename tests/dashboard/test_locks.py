"""The Locks page, and pausing one task."""

from datetime import timedelta

import pytest
from django.utils import timezone

import djbus
from djbus import testing
from djbus.insight.jobs import selections
from djbus.insight.limits import waiters
from djbus.limits import names
from djbus.models import Activity, Job, Lock, TaskPause
from djbus.operations import bulk
from tests.dashboard import rows
from tests.insight import fleet
from tests.insight.limited import keyed, park, slots
from tests.project.tasks import noop

LOCKS = "/bus/locks/"
ALIKE = ["shop:7", "shop:70", "shop:", "shop", "Shop:7", "shop:7 ", " shop:7", "shop:_", "shop:%"]
ALIKE += [
    "rate:shop:7",
    "a&key=shop:7#+",
    "\"'\\{,}",
    "é",
    "e\u0301",
    "a\tb",
    "a\nb",
    "a\0b",
    "NULL",
]
ALIKE += ["x" * 300, "x" * 301]


def keys_of(page, caption="Limit keys"):
    return [row["Key"].one("code").source for row in page.rows(caption)]


def test_totals_and_each_key_with_its_usage_holders_and_waiters(ana):
    hours = {n: rows.ago(hours=n) for n in (2, 3, 5)}
    held = rows.jobs(2, "running", concurrency="shop:7", size=2, claimed_at=hours[2])
    waiting = rows.jobs(3, "blocked", concurrency="shop:7", size=2, run_at=hours[3])
    rows.job("running", concurrency="roomy", size=5)
    head = rows.job("dead", order="order:7", finished_at=hours[5])
    rows.job("blocked", order="order:7", run_at=hours[5])
    single = rows.job("scheduled", unique="digest", enqueued_at=hours[2])
    Lock.objects.create(name="concurrency:unused", unfinished=False)

    page = ana.refresh(LOCKS)

    assert page.one(class_="bus-cards").text == (
        "Blocked jobs 4 Oldest wait 5 h Slots held 3 Keys at their limit 2"
    )
    assert keys_of(page) == ["shop:7", "order:7", "roomy"]
    usage = ["2 of 2 slots held", "One at a time, in order", "1 of 5 slots held"]
    assert page.column("Limit keys", "Usage") == usage
    assert page.column("Limit keys", "Waiting") == ["3for up to 3 h", "1for up to 5 h", "—"]
    full, ordered, _ = page.rows("Limit keys")
    [unique] = page.rows("Unique keys")
    holders = [
        one for row in (full, ordered, unique) for one in row["Held by"].all(class_="bus-holder")
    ]
    assert [(one.one("a").text, one.one(class_="bus-aside").text) for one in holders] == [
        *((str(job), "for 2 h, in web-1:1:a") for job in held),
        (str(head), "died 5 h ago"),
        (str(single), "enqueued 2 h ago"),
    ]
    assert ana.refresh(full["Waiting"].one("a")["href"]).jobs == waiting
    assert sorted(ana.refresh(full["Key"].one("a")["href"]).jobs) == held + waiting


def test_rate_key_shows_its_starts_until_they_leave_the_window(ana):
    letter = keyed.using(rate_limit=djbus.RateLimit(2, per=7200, key="smtp"))
    last = [letter.enqueue() for _ in range(3)][-1]
    testing.drain()

    def usage():
        return ana.refresh(LOCKS).column("Limit keys", "Usage")

    assert usage() == ["2 started, of 2 in 2 h; next in 2 h"]
    djbus.cancel(last)
    assert usage() == ["2 started in the last 2 h"]
    testing.advance(7300)
    assert usage() == []


def test_jobs_in_a_line_count_for_both_its_keys_and_counts_stop(ana, monkeypatch):
    rate = djbus.RateLimit(2, per=7200, key="smtp")
    for shop, many in (("shop:7", 4), ("shop:70", 6)):
        djbus.enqueue_many(djbus.job(slots(1, shop).using(rate_limit=rate)) for _ in range(many))
    park()

    def waiting():
        page = ana.refresh(LOCKS)
        return [row["Waiting"].one("a").text for row in page.rows("Limit keys")]

    assert Job.objects.filter(waits_on__startswith="line:").count() == 6
    assert waiting() == ["3", "5", "6"]
    assert "Keys at their limit 2" in ana.refresh(LOCKS).text
    monkeypatch.setattr(waiters, "MOST_COUNTED", 3)
    assert waiting() == ["3", "3+", "3+"]


def test_the_two_lists_page_independently_and_can_be_searched(ana):
    for n in range(27):
        rows.job("running", concurrency=f"Café {n:02}", unique=f"Café {n:02}")
    rows.job("blocked", concurrency="Café 260")

    def turned(page, name):
        link = page.one("nav", aria_label=f"Pages of {name}").one("a", rel="next")
        return ana.refresh(link["href"])

    def found(search):
        page = ana.refresh(LOCKS, q=search)
        return keys_of(page), keys_of(page, "Unique keys")

    first = ana.refresh(LOCKS, q="caf")
    limits, uniques = turned(first, "Limit keys"), turned(first, "Unique keys")
    pages = [first, limits, uniques, turned(limits, "Unique keys")]

    sizes = [(len(keys_of(page)), len(keys_of(page, "Unique keys"))) for page in pages]
    assert sizes == [(25, 25), (3, 25), (25, 2), (3, 2)]
    assert len({*keys_of(first), *keys_of(limits)}) == 28
    assert found(" Fé 26") == (["Café 260", "Café 26"], ["Café 26"])
    assert found("Café 26") == (["Café 26", "Café 260"], ["Café 26"])
    assert [found(text) for text in ("unique", "concurrency", "%", "_")] == [([], [])] * 4


def test_no_button_reaches_across_keys(ana):
    keys = [*(("concurrency", key) for key in ALIKE), ("rate", "shop:7"), ("order", "shop:7")]
    holders = {
        rows.job("running", **{kind: key}): (kind, key) for kind, key in keys if kind != "rate"
    }
    blocked = {frozenset(rows.jobs(2, "blocked", **{kind: key})) for kind, key in keys}
    rows.jobs(2, "scheduled", concurrency="shop:7")
    rows.job()
    urls = [one["formaction"] for one in ana.refresh(LOCKS).all("button", formaction=True)]

    def left():
        return {job: keys for job, *keys in Job.objects.values_list("id", "slot_key", "order_key")}

    for url in urls:
        before = left()
        ana.confirm(url)
        after = left()
        changed = {job for job in before if after.get(job) != before[job]}
        if "/purge/" in url:
            blocked.remove(changed)
        else:
            [job] = changed
            assert (after[job], names.of(*holders.pop(job)) in before[job]) == ([None, None], True)
    assert (blocked, holders) == (set(), {})


def test_discarding_names_the_key_and_the_count_and_asks_again_if_it_has_grown(ana):
    later = rows.job(concurrency="shop:7")
    waiting = rows.jobs(3, "blocked", concurrency="shop:7")

    question = ana.press(ana.refresh(LOCKS).button("purge"))
    assert question.one("h2").text == "Discard the 3 jobs that wait on “shop:7”?"
    Job.objects.filter(pk=later).update(state="blocked", waits_on="concurrency:shop:7")
    again = ana.answer(question)
    assert ("Discard the 4 jobs" in again.text, "nothing was done" in again.text) == (True, True)
    newer = rows.job("blocked", concurrency="shop:7")

    assert ana.answer(again).text.startswith("Discarded 4 jobs that waited on shop:7.")
    assert {rows.state_of(job) for job in (later, *waiting)} == {"discarded"}
    assert rows.state_of(newer) == "blocked"


def test_discarding_takes_the_jobs_that_the_row_counts_however_often_it_goes_on(ana, monkeypatch):
    monkeypatch.setattr(selections, "_BATCH", 1)
    monkeypatch.setattr(bulk, "LONGEST_RUN", -1)
    line = names.of_line("concurrency:shop:7", "rate:api")
    counted = [
        rows.job("blocked", concurrency="shop:7", rate="api", waits_on=place)
        for place in ("concurrency:shop:7", line)
    ]
    others = [
        rows.job("blocked", concurrency="shop:7", rate="api", waits_on=place)
        for place in ("rate:api", "after:1", names.of_task(rows.TASK))
    ]
    page = ana.refresh(LOCKS, q="shop:7")
    assert page.rows("Limit keys")[0]["Waiting"].one("a").text == "2"

    question = ana.press(page.button("purge"))
    assert question.one("h2").text == "Discard the 2 jobs that wait on “shop:7”?"
    rest = ana.press(ana.answer(question).button("purge"))
    assert rest.one("h2").text == "Discard the 1 job that waits on “shop:7”?"
    ana.answer(rest)

    assert {rows.state_of(job) for job in counted} == {"discarded"}
    assert {rows.state_of(job) for job in others} == {"blocked"}


@pytest.mark.parametrize(
    ("state", "kind", "is_up", "words"),
    [
        ("running", "concurrency", True, "Warning: job {} is alive. It is running on web-1"),
        ("running", "order", False, "The worker of job {} has stopped answering"),
        ("scheduled", "unique", True, "Warning: job {} is alive. It is waiting"),
        ("dead", "order", True, "Job {} is dead, and stays so. The next job on the key starts"),
    ],
)
def test_release_warns_only_of_a_holder_that_is_alive(ana, state, kind, is_up, words):
    worker = rows.process(beat_at=rows.ago(hours=0 if is_up else 1))
    job = rows.job(state, process=worker.id if state == "running" else None, **{kind: "k"})
    url = ana.refresh(LOCKS).button("release")

    question = ana.press(url)

    assert question.one("p").text.startswith(words.format(job))
    assert f"Released k from job {job}." in ana.answer(question).text
    assert rows.state_of(job) == state
    for late in (ana.press(url), ana.answer(question)):
        assert "does not hold the key any more" in late.text
    assert Activity.objects.count() == 1


def test_released_slot_goes_to_the_next_job(ana):
    _, second = (slots(1).enqueue() for _ in range(2))
    park()

    ana.confirm(ana.refresh(LOCKS).button("release"))

    assert (testing.drain(), rows.state_of(second.id)) == (1, "succeeded")


def test_release_of_nonsense_changes_nothing(ana):
    job = rows.job("running", concurrency="k", rate="k")

    for query in ("", f"key=k&job={job}", f"key=rate:k&job={job}", "key=order:k&job=²"):
        assert ana.post(f"/bus/actions/release/?{query}", {"confirm": 1}).status_code == 404
    for key in ("concurrency:K", "concurrency:k%00", "order:k", f"unique:{'k' * 9000}"):
        for answer in ({}, {"confirm": 1}):
            report = ana.press(f"/bus/actions/release/?key={key}&job={job}", **answer)
            assert "does not hold" in report.text
    assert Job.objects.get().slot_key == "concurrency:k"


def test_task_is_paused_from_its_job_and_resumed_from_locks(ana):
    fleet.scheduler()
    job, other = keyed.enqueue(), noop.enqueue()

    ana.confirm(ana.refresh(f"/bus/jobs/{job.id}/").button("pause"), reason="A bug", until="2h")

    assert (testing.drain(), rows.state_of(other.id)) == (1, "succeeded")
    page = ana.refresh(LOCKS)
    [row] = page.rows("Paused tasks")
    assert row["Why"].text.startswith("Task paused by ana")
    assert row["Why"].text.endswith("A bug. It resumes in 2 h.")
    assert ana.refresh(row["Waiting"].one("a")["href"]).jobs == [int(job.id)]
    assert ana.refresh("/bus/").one(class_="bus-verdict").all("a", href=LOCKS)
    assert ana.refresh(f"/bus/jobs/{job.id}/").button("resume") == page.button("resume")

    assert "Resumed the task" in ana.press(page.button("resume")).text
    assert "was not paused" in ana.press(page.button("resume")).text
    assert (testing.drain(), rows.state_of(job.id)) == (1, "succeeded")


def test_pause_lasts_for_a_duration_or_until_a_time_to_come(ana):
    url, now = "/bus/actions/pause/?task=shop.tasks.send", timezone.localtime()
    nine = now.replace(hour=9, minute=0, second=0, microsecond=0) + timedelta(days=1)
    ends = {"for 90 Min": now + timedelta(minutes=90), " Tomorrow 9:00": nine}
    ends[f"{nine:%Y-%m-%d %H:%M}"] = nine
    for hours in (1, 23):
        then = now + timedelta(hours=hours)
        ends[f"{then:%H:%M}"] = then

    for typed in ("soon", "0s", "2h ago", "2001-01-01", "25:00", "tomorrow 25:00", "99999 days"):
        assert ana.confirm(url, until=typed).all(class_="errorlist"), typed
    assert not TaskPause.objects.exists()
    for typed, end in ends.items():
        ana.confirm(url, until=typed)
        assert abs(TaskPause.objects.get().paused_until - end) < timedelta(minutes=2), typed
    ana.confirm(url)
    assert TaskPause.objects.get().paused_until is None


def test_reason_links_to_the_key_and_to_its_holders(ana):
    holders = rows.jobs(2, "running", concurrency="shop:7&", size=2)
    job = rows.job("blocked", concurrency="shop:7&", size=2)

    key, *jobs = ana.refresh(f"/bus/jobs/{job}/").one(id="bus-reason").all("a")

    assert keys_of(ana.refresh(key["href"])) == ["shop:7&"]
    assert [link["href"] for link in jobs] == [f"/bus/jobs/{holder}/" for holder in holders]
