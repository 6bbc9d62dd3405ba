"""Finding jobs by their arguments, on the pages and from code."""

import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from django.contrib.auth.models import Group
from django.views.decorators.debug import sensitive_variables

import djbus
from djbus.dashboard import links
from djbus.exceptions import InvalidOption
from djbus.insight.base import privacy
from djbus.insight.base.paging import Paging
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import shapes
from djbus.insight.search import scan
from djbus.tasks.commands import run_command
from tests.dashboard import event_rows, rows
from tests.dashboard.visitor import staff

pytestmark = pytest.mark.django_db
STATES = ("ready", "scheduled", "retrying", "blocked", "succeeded", "cancelled", "dead")
ORDER = UUID("8a6e0804-2bd0-4672-b79d-d97027f9071a")


class Size(enum.Enum):
    BIG = 1


@dataclass
class Parcel:
    size: Size
    grams: int


@djbus.task
def send_receipt(order_id, note=None): ...


@djbus.task
def refund(amount, password=None): ...


@djbus.task
@sensitive_variables("pin")
def unlock(door, pin): ...


@djbus.task(chunk=djbus.Chunk(10))
def index(order_ids): ...


def enqueue(task, *args, **kwargs):
    return int(task.enqueue(*args, **kwargs).id)


def found(visitor, **query):
    return visitor.open(links.to("jobs"), **query).jobs


def ids(**filters):
    return [int(result.id) for result in djbus.jobs(**filters)]


def test_a_row_shows_the_call_only_to_those_who_may_see_payloads(ana):
    send_receipt.enqueue(987_654, note="<b>")
    unlock.enqueue("front", "4711")
    page = ana.open(links.to("jobs"))
    assert [call.text for call in page.all(class_="bus-call")] == [
        'unlock(door="front", pin="[redacted]")',
        'send_receipt(order_id=987654, note="<b>")',
    ]
    assert "987654" not in staff("view_bus").open(links.to("jobs")).html


def test_a_job_s_page_names_the_arguments_that_were_passed_by_position(ana):
    page = ana.open(f"/bus/jobs/{enqueue(unlock, 'front', '4711')}/")
    assert 'door="front", pin="[redacted]"' in page.text


def test_a_word_and_a_number_are_read_as_people_say_them(ana):
    wanted = [
        enqueue(send_receipt, 17),
        enqueue(refund, {"order": 17}),
        enqueue(send_receipt, 1, note="order 17"),
    ][::-1]
    send_receipt.enqueue(170, note=17)
    assert found(ana, q="Order 17") == wanted
    for typed in ("order #17", "order#17", "ORDER  17"):
        assert found(ana, q=typed)[-2:] == wanted[1:], typed
    assert found(ana, q="order id 17") == found(ana, q="order_id 17") == wanted[2:]
    refund.enqueue(1, password=4711)
    assert found(ana, q="password 4711") == []
    assert "such as order_id=17" in ana.open(links.to("jobs"), q="receipt for order 17").text


def test_a_name_finds_its_value_however_it_was_passed(ana):
    wanted = [
        enqueue(send_receipt, 17),
        enqueue(send_receipt, order_id="17"),
        enqueue(refund, {"lines": [{"orderId": 17}]}),
        enqueue(refund, {"order": {"id": 17}}),
        enqueue(refund, {"order_ids": (3, 17)}),
        enqueue(index, 17),
    ][::-1]
    for other in (170, 117, -17, 17.5, "17 things", [171]):
        send_receipt.enqueue(other, note=17)
    refund.enqueue({"work_order_id": 17})
    for typed in ("order_id=17", " Order_ID = 17 ", 'order_id="17"', "order_id:17"):
        assert found(ana, arg=typed) == found(ana, q=typed) == wanted, typed
    assert ids(args={"order_id": 17}) == wanted
    assert found(ana, q="send_receipt(order_id=17)") == wanted[-2:]
    assert ids(task=send_receipt, args={"order_id": 17}) == wanted[-2:]


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        (ORDER, [str(ORDER).upper(), ORDER.hex, f'uuid("{ORDER}")']),
        (Decimal("12.50"), ["12.5", "12.50"]),
        (1234567, ["1,234,567", "1234567.0"]),
        (0.00001, ["0.00001", "1e-05"]),
        (date(2026, 3, 9), ["2026-03-09"]),
        (datetime(2026, 3, 9, 14, tzinfo=UTC), ["2026-03-09 14:00", "2026-03-09T15:00+01:00"]),
        (Size.BIG, ["big", "Size.BIG"]),
        (True, ["true", "True"]),
        (None, ["None", "null"]),
        ("Ёлка", ["ёлка"]),
        ("Zoë O'Neil, a=b", ['"zoë o\'neil, a=b"']),
        ('100% "sure" \\ _', ['100% "sure" \\ _']),
        ("https://example.com/?a=1", ["https://example.com/?a=1"]),
    ],
)
def test_a_value_is_found_in_its_usual_spellings(ana, value, spellings):
    job = enqueue(refund, value)
    refund.enqueue(1)
    assert ids(args={"amount": value}) == [job]
    for typed in spellings:
        assert found(ana, arg=f"amount={typed}") == found(ana, arg=typed) == [job], typed


def test_models_and_dataclasses_are_found_by_their_parts(ana):
    group, other = Group.objects.create(name="a"), Group.objects.create(name="b")
    job = enqueue(refund, [group, Parcel(Size.BIG, 900_001)])
    by_key = enqueue(refund, {"group_id": group.pk})
    refund.enqueue([other, Parcel(Size.BIG, 5), {"group": ana.user, "shop_id": group.pk}])
    assert found(ana, arg=f"group_id={group.pk}")[-2:] == [by_key, job]
    assert found(ana, arg=["size=big", "amount.grams=900001"]) == [job]
    assert ids(about=group) == found(ana, about=f"auth.group:{group.pk}") == [by_key, job]
    assert ids(args={"amount": Parcel(Size.BIG, 900_001)}) == ids(args={"amount": group}) == [job]


def test_every_state_is_searched_and_counted(ana):
    jobs = {one: rows.job(one, task=send_receipt.module_path, args=[17]) for one in STATES}
    rows.job("dead", task=send_receipt.module_path, args=[18])
    page = ana.open(links.to("jobs"), arg="order_id=17")
    assert page.jobs == ids(args={"order_id": 17}) == sorted(jobs.values(), reverse=True)
    assert [page.tabs[tab] for tab in ("All", "Ready", "Finished", "Dead")] == ["7", "1", "2", "1"]
    for state, job in jobs.items():
        assert found(ana, arg="order_id=17", state=state) == [job]
        assert ids(args={"order_id": 17}, state=state) == [job]
    dead = ana.open(links.to("dlq"), arg="order_id=17")
    assert (dead.jobs, dead.column("Problems", "Jobs")) == ([jobs["dead"]], ["1"])


def test_a_number_offers_the_job_with_that_id_and_those_with_that_value(ana):
    first = enqueue(send_receipt, "x")
    second = enqueue(send_receipt, first)
    page = ana.open(links.to("jobs"), q=first)
    assert page.jobs == [first, second]
    assert [cell.split("has ")[1] for cell in page.column("Jobs", "Id")] == [
        "this id",
        "this value",
    ]
    assert found(ana, q=f"#{first}") == found(staff("view_bus"), q=first) == [first]


def test_without_payloads_nothing_is_searched_or_acted_on():
    job, visitor = enqueue(send_receipt, "ana@example.com"), staff("view_bus", "operate_bus")
    for query in ({"arg": "ana@example.com"}, {"q": "order_id=ana@example.com"}):
        page = visitor.open(links.to("jobs"), **query)
        assert (page.jobs, page.tabs["All"]) == ([], "0")
        assert "Only those who may see payloads" in page.text
        answer = visitor.press(links.to("action", "cancel", scope="all", **query))
        assert "Nothing was done" in answer.text
    assert found(visitor, q="ana@example.com") == []
    assert rows.state_of(job) == "ready"
    with privacy.reader(sees_payloads=False), reading() as snapshot, pytest.raises(InvalidOption):
        shapes.page(snapshot, "all", {"arg": "x"}, Paging(), with_payloads=False)


def test_a_right_guess_at_a_secret_is_answered_as_a_wrong_one(ana, monkeypatch):
    monkeypatch.setattr(scan, "MOST_JOBS", 10)
    monkeypatch.setattr(scan, "MOST_CALLS", 2)
    for _ in range(4):
        unlock.enqueue("front", "right")
        refund.enqueue({"api_key": {"inner": "right"}}, "right")
        run_command.enqueue("check", "--token", "right", "--api-key=right")

    def answer(typed):
        page = ana.open(links.to("jobs"), arg=typed)
        reached = [note.all("a")[0].text for note in page.all(id="bus-progress")]
        return page.jobs, page.tabs, reached, len(page.all(class_="bus-note"))

    for name in ("", "pin=", "inner=", "password=", "door=front pin=", "--api-key="):
        assert answer(f"{name}right") == answer(f"{name}wrong"), name
        assert answer(f"{name}right")[0] == []
    assert answer("right")[2]
    assert answer("[redacted]")[0] == answer("redacted")[0] == []
    with pytest.raises(InvalidOption, match="hidden"):
        djbus.jobs(args={"password": "right"})


@pytest.mark.parametrize(("jobs", "calls"), [(7, 1000), (1000, 5)])
def test_a_search_says_how_far_it_got_and_goes_on(ana, monkeypatch, jobs, calls):
    monkeypatch.setattr(scan, "MOST_JOBS", jobs)
    monkeypatch.setattr(scan, "MOST_CALLS", calls)
    wanted = []
    for turn in range(30):
        wanted.insert(0, rows.job(STATES[turn % 7], kwargs={"order_id": 17}))
        rows.job("succeeded", kwargs={"order_id": 3, "shop": 17})

    def to_the_end(page):
        assert "Older jobs may match too" in page.text
        while notes := page.all(id="bus-progress"):
            assert page.tabs["All"] == "30" or page.tabs["All"].endswith("+")
            page = ana.open(notes[0].one("a", class_="bus-button")["href"])
        return page

    first = to_the_end(ana.open(links.to("jobs"), arg="order_id=17"))
    second = to_the_end(ana.open(first.one("a", rel="next")["href"]))
    assert (first.jobs, second.jobs) == (wanted[:25], wanted[25:])
    assert ids(args={"order_id": 17}) == wanted
    newer = rows.job(kwargs={"order_id": 17})
    cursor = first.one(id="bus-search")["data-cursor"]
    assert found(ana, arg="order_id=17", cursor=cursor) == [newer, *wanted[:24]]
    assert found(ana, arg="order_id=4", cursor=cursor) == []


def test_all_that_match_are_what_the_search_shows_and_activity_keeps_the_value(ana, monkeypatch):
    wanted = [enqueue(send_receipt, "ana@example.com"), enqueue(unlock, "ana@example.com", 1)]
    spared = [enqueue(unlock, 1, "ana@example.com"), enqueue(send_receipt, "joana@example.com")]
    page = ana.open(links.to("jobs"), q="ana@example.com")
    assert page.jobs == wanted[::-1]
    monkeypatch.setattr(scan, "MOST_JOBS", 1)
    ana.confirm(page.button("cancel", "scope=all"))
    assert [rows.state_of(job) for job in wanted + spared] == ["cancelled"] * 2 + ["ready"] * 2
    assert "ana@example.com" in ana.open(links.to("activity")).text
    assert "example.com" not in staff("view_bus").open(links.to("activity")).html


def test_a_delivery_is_found_by_its_event(ana):
    event_rows.register("shop.subscribers.thank", "orders.*")
    [job] = event_rows.publish(payload={"order_id": 17}).jobs.values()
    assert found(ana, arg="order_id=17") == []
    assert found(ana, arg="order_id=17", deliveries=1) == [job]


def test_unknown_parameters_are_owned_up_to_and_a_broken_payload_is_passed_over(ana):
    job = rows.job(task="elsewhere.tasks.bill", args=[987_654])
    rows.job(payload="[[987654]")
    assert "elsewhere.tasks.bill have that value" in ana.open(links.to("jobs"), arg="a=987654").text
    assert found(ana, arg="987654") == [job]


@pytest.mark.parametrize("typed", ["a=", "\0", "x" * 501, " ".join(["a=1"] * 21)])
def test_a_search_that_cannot_be_read_says_why(ana, typed):
    send_receipt.enqueue(1)
    page = ana.open(links.to("jobs"), arg=typed)
    assert page.jobs == []
    assert page.all(class_="bus-bad")[-1].text


def test_from_code_the_results_are_a_lazy_sequence():
    jobs = [enqueue(send_receipt.using(labels={"shop": "7"}), n) for n in range(3)][::-1]
    refund.enqueue(1)
    results = djbus.jobs(label={"shop": 7}, since=timedelta(hours=1), queue="default")
    assert (results[0].args, len(results)) == ([2], 3)
    assert [int(one.id) for one in results[:2]] == jobs[:2]
    assert ids(task="send_receipt", label="shop=7") == jobs
    assert djbus.jobs(state="dead") == []
    for bad in ({"state": "x"}, {"args": [1]}, {"about": Group()}, {"task": 3}, {"queue": ""}):
        with pytest.raises(InvalidOption):
            djbus.jobs(**bad)


@pytest.mark.parametrize(("jobs", "calls"), [(4, 1000), (1000, 2)])
def test_an_action_searches_a_stretch_at_a_time_and_misses_no_job(ana, monkeypatch, jobs, calls):
    monkeypatch.setattr(scan, "MOST_JOBS", jobs)
    monkeypatch.setattr(scan, "MOST_CALLS", calls)
    monkeypatch.setattr(scan, "_STEPS_OF_AN_ACTION", 1)
    made = {enqueue(send_receipt, order): order for order in [3] * 5 + [17, 17, 3] * 3}
    url, reports = links.to("action", "cancel", scope="all", arg="order_id=17"), 0
    while url:
        page = ana.press(url)
        if page.all("form", class_="bus-question"):
            page = ana.answer(page)
        url = next((one["formaction"] for one in page.all("button") if "Go on" in one.text), "")
        assert ("Newer ones may match too" in page.text) == bool(url)
        reports += 1
    assert reports >= 3
    states = [rows.state_of(job) for job in made]
    assert states == ["cancelled" if order == 17 else "ready" for order in made.values()]


def test_an_answer_keeps_to_the_stretch_that_was_asked_about(ana, monkeypatch):
    monkeypatch.setattr(scan, "MOST_CALLS", 2)
    monkeypatch.setattr(scan, "_STEPS_OF_AN_ACTION", 1)
    jobs = [enqueue(send_receipt, 17) for _ in range(4)]
    question = ana.press(links.to("action", "cancel", scope="all", arg="order_id=17"))
    djbus.cancel(jobs[0])
    ana.answer(question)
    assert [rows.state_of(job) for job in jobs] == ["cancelled"] * 2 + ["ready"] * 2


def test_dead_jobs_are_counted_for_one_step_and_for_those_that_are_listed(ana, monkeypatch):
    monkeypatch.setattr(scan, "MOST_JOBS", 3)
    for order in (17, 3, 3, 3, 17):
        rows.job("dead", kwargs={"order_id": order})
    page = ana.open(links.to("dlq"), arg="order_id=17")
    assert page.column("Problems", "Jobs") == ["1+"]
    assert page.all(id="bus-partial")
    further = ana.open(page.one(id="bus-progress").one("a", class_="bus-button")["href"])
    assert further.column("Problems", "Jobs") == ["2+"]
    with reading() as snapshot:
        asked = (snapshot, {"arg": "order_id=17"}, Paging())
        assert not shapes.problems(*asked, with_payloads=False)["search"]["finished"]
        assert shapes.problems(*asked, with_payloads=False, to_the_end=True)["jobs"] == (2, False)


def test_a_time_in_a_filter_means_the_same_to_the_list_and_to_its_buttons(ana, settings):
    settings.TIME_ZONE = "UTC"
    early, late = (rows.job(enqueued_at=datetime(2026, 3, 9, at, tzinfo=UTC)) for at in (3, 9))
    assert found(ana, until="2026-03-09 14:00") == [late, early]
    page = ana.open(links.to("jobs"), until="2026-03-09 14:00", zone="Asia/Tokyo")
    assert page.jobs == [early]
    assert "Cancel 1 waiting" in ana.press(page.button("cancel", "scope=all"), zone="UTC").text
    plain = ana.open(links.to("jobs"), until="2026-03-09 14:00").button("cancel", "scope=all")
    assert "Cancel 2 waiting" in ana.press(plain, zone="Asia/Tokyo").text
    for zone in ("Mars/Base", "../x", "Asia", "\0"):
        faulty = ana.open(links.to("jobs"), since="2h", zone=zone)
        assert (faulty.jobs, "is not a time zone" in faulty.text) == ([], True)
