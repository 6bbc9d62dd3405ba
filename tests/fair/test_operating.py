"""An operator sees a queue's fair keys, changes their weights and pauses them."""

from datetime import timedelta

import pytest
from django.utils import timezone

import djbus
from djbus import signals, testing
from djbus.exceptions import InvalidOption
from djbus.insight import activity
from djbus.insight.jobs import fair_key_list
from djbus.insight.queues import fair_keys
from djbus.models import Activity, FairKey, FinishedJob, Job
from djbus.tasks.serialization.tags import REDACTED
from tests.cli.console import bus, data, ids
from tests.dashboard import rows
from tests.dashboard.visitor import EVERYTHING, staff
from tests.fair.simulated import SimulatedWorker, fill
from tests.fair.tasks import unkeyed, work
from tests.limits.desk import Desk
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db
PAGE = "/bus/queues/default/"


@djbus.task(fair="{token}")
def with_secret(token):
    pass


def last_report():
    return str(activity.describe(Activity.objects.latest("id")))


def listed(*words):
    return {item["key"]: item for item in data("keys", "default", *words)["items"]}


def table(page):
    return page.one(id="table-fairkeytable")


def buttons(page, action):
    found = (one["formaction"] for one in table(page).all("button"))
    return [url for url in found if f"/{action}/" in url]


def test_weight_applies_to_the_backlog_and_is_put_back():
    fill("a", 150)
    fill("b", 150)
    worker = SimulatedWorker()
    djbus.set_weight("a", 4, by="ana")
    assert last_report() == "Set the weight of the key `a` to 4."
    used = worker.run(0.25)
    assert used["a"] / used["b"] == pytest.approx(4, rel=0.25)

    assert "Put back the weight" in bus("set-weight", "a", "--reset").out
    used = worker.run(0.25)
    assert used["a"] / used["b"] == pytest.approx(1, rel=0.25)
    assert "No weight was set for `a`" in bus("set-weight", "a", "--reset").out
    assert Activity.objects.count() == 2


def test_key_is_found_however_it_is_given(ledger):
    long = "x" * 300
    for tenant in (7, long, " spaced "):
        work.enqueue(tenant, 0)
    with_secret.enqueue("hunter2")
    cut = next(key for key in listed() if key.startswith("x"))

    for given in (7, " 7 ", "fair:7", long, cut, " spaced ", "hunter2"):
        djbus.pause(key=given)
        assert "No job" not in last_report()
    testing.drain()

    assert (Job.objects.count(), FairKey.objects.count()) == (4, 4)
    assert "hunter2" not in str([*Activity.objects.values(), *FairKey.objects.values()])
    assert bus("resume", "--key", "7").out == "Resumed the key `7`.\n"
    assert bus("resume", "--key", "7").out == "`7` was not paused.\n"
    testing.drain()
    assert Job.objects.count() == 3
    assert bus("pause", "--key", "acne", "--reason", "Typo").out == (
        "Paused the key `acne`: Typo. No job with that key was ready or running.\n"
    )


def test_bad_input_is_refused():
    for key in ("", " ", True, ["a"]):
        with pytest.raises(InvalidOption, match="The key"):
            djbus.pause(key=key)
    with pytest.raises(InvalidOption, match="a key alone"):
        djbus.pause("mail", key="a")
    for words in (["0"], ["nan"], ["much"], [], ["2", "--reset"]):
        assert bus("set-weight", "a", *words).code == 2
    assert not FairKey.objects.exists()


def test_list_has_backlogs_weights_shares_and_pauses():
    fill("acme", 3, weight=2)
    work.using(priority=5).enqueue("acme", weight=2)
    fill("zeta", 1)
    fill("none", 2, task=unkeyed)
    work.using(queue_name="other").enqueue("elsewhere")
    djbus.set_weight("zeta", 0.25)
    djbus.pause(key="idle", reason="Unpaid", by="ana")
    djbus.pause(key="over", until=timezone.now() - timedelta(seconds=1))
    now = timezone.now()
    for key, seconds, ago in (("zeta", 6, 0), ("quick", 2, 0), ("old", 50, 600)):
        end = now - timedelta(seconds=ago + 1)
        times = {"finished_at": end, "last_started_at": end - timedelta(seconds=seconds)}
        rows.job("succeeded", queue="default", limits={"fair": f"fair:{key}"}, **times)
    # Its one attempt failed after two seconds.
    rows.job("dead", queue="default", limits={"fair": "fair:quick"})

    keys = listed()

    assert [
        (key, one["ready"], one["weight"], one["recent_share"]) for key, one in keys.items()
    ] == [
        ("idle", 0, None, 0),
        ("zeta", 1, 0.25, pytest.approx(0.6, abs=0.01)),
        ("quick", 0, None, pytest.approx(0.4, abs=0.01)),
        (None, 2, 1, 0),
        ("acme", 4, 2, 0),
    ]
    assert keys["idle"]["pause"]["reason"] == "Unpaid"
    assert list(listed("--limit", "2", "--page", "2")) == ["quick", None]
    assert list(listed("--search", "CM")) == ["acme"]
    assert "60.0%" in bus("keys", "default").out
    assert len(ids("jobs", "--key", "acme")) == 4


def test_list_counts_the_backlog_that_waits_for_a_limit(monkeypatch):
    api = {"concurrency": djbus.Concurrency(1, "api")}
    work.using(**api).enqueue("first")
    Desk().claim()
    fill("acme", 2, task=work.using(**api))
    unkeyed.using(**api).enqueue("none")
    work.using(**api, queue_name="other").enqueue("elsewhere")
    with_secret.using(**api).enqueue("hunter2")
    for desk in (Desk(), Desk(queue="other")):
        desk.claim()

    counts = {key: one["blocked"] for key, one in listed().items()}
    assert counts == {"first": 0, "acme": 2, None: 1, REDACTED: 1}
    assert list(listed("--search", "cm")) == ["acme"]
    monkeypatch.setattr(fair_keys, "_BLOCKED_JOBS", 1)
    assert "0+" in bus("keys", "default").out


def test_search_finds_keys_past_the_first_by_their_start(monkeypatch):
    monkeypatch.setattr(fair_key_list, "CAP", 2)
    for tenant in ("a", "b", "shop-10", "shop-1", "z"):
        fill(tenant, 1)

    assert list(listed("--search", "shop-1")) == ["shop-1", "shop-10"]


def test_page_links_to_jobs_and_acts():
    ana = staff(*EVERYTHING, name="ana")
    fill("none", 1, task=unkeyed)
    assert not ana.open(PAGE).all(id="fair-keys")
    job = work.enqueue("<b>acme")
    page = ana.open(PAGE)
    assert [box["value"] for box in ana.open(table(page).one("a")["href"]).all(name="id")] == [
        job.id
    ]
    assert "Fair key<b>acme" in ana.open(f"/bus/jobs/{job.id}/").text

    [weigh], [pause] = buttons(page, "set_weight"), buttons(page, "pause")
    assert ana.confirm(weigh, weight="0").all(class_="errorlist")
    assert "key <b>acme to 2.5" in ana.confirm(weigh, weight="2.5").text
    ana.confirm(pause, reason="Unpaid", until="2h")
    page = ana.open(PAGE, keys="ACME")
    assert "Unpaid. It resumes" in table(page).text
    assert "Resumed the key" in ana.press(*buttons(page, "resume")).text
    ana.confirm(weigh, weight="")
    assert FairKey.objects.values_list("weight", "paused_at").get() == (None, None)


def test_keys_are_hidden_without_payloads_and_the_buttons_work():
    operator = staff("view_bus", "operate_bus")
    job = work.enqueue("private-a")
    djbus.pause(key="private-b")
    page = operator.open(PAGE)
    [pause], [resume] = buttons(page, "pause"), buttons(page, "resume")

    seen = [page, operator.press(pause), operator.confirm(pause), operator.press(resume)]
    seen += [operator.open(url) for url in ("/bus/activity/", f"/bus/jobs/{job.id}/")]

    assert not [one for one in seen if b"private-" in one.response.content]
    assert FairKey.objects.get(paused_at__isnull=False).name == "fair:private-a"
    for guess in ("private-a", "priv"):
        assert not operator.open(PAGE, keys=guess).all(id="table-fairkeytable")
    assert "no longer listed" in operator.press(resume).text


def test_worker_takes_up_a_resumed_key_without_polling(runbus, ledger):
    heard = []

    def hear(signal, key, **facts):
        heard.append((signal, key, facts.get("weight")))

    sent = [signals.key_paused, signals.key_weight_changed, signals.key_resumed]
    for signal in sent:
        signal.connect(hear)
    djbus.pause(key="held")
    djbus.set_weight("held", 2)
    fill("held", 2, 0)
    runbus(DJBUS={"POLL": 60})
    fill("free", 1, 0)
    wait_for(FinishedJob.objects.exists)
    assert not ledger.starts("held")

    djbus.resume(key="held")

    wait_for(lambda: len(ledger.ends("held")) == 2)
    assert heard == [(sent[0], "held", None), (sent[1], "held", 2), (sent[2], "held", None)]
