"""Dead jobs in groups by their message, and the filters that choose them."""

import pytest

from djbus.exceptions import InvalidOption
from djbus.insight.base import privacy
from djbus.insight.base.paging import Paging
from djbus.insight.base.snapshot import reading
from djbus.insight.errors import groups
from djbus.insight.jobs import shapes
from djbus.insight.search import messages
from djbus.models import Activity, DeadJob
from tests.dashboard import rows
from tests.dashboard.visitor import staff

pytestmark = pytest.mark.django_db

ALIKE = [
    ["Order 7 was declined", "Order 1,234 was declined", "Order  -5.5 was declined"],
    ["No mailbox for ana@example.com", "No mailbox for bo.b+x@example.org"],
    ["Lost 3f2b8c1e-aaaa-4bcd-9e0f-abcdefabcdef", "Lost ch_3MmlLrLk", "Lost 2026-03-09 14:00:01"],
    ["Missing [1, 2, 3]", "Missing [40]"],
    ["duplicate\nDETAIL: Key (name)=(Ana) exists.", "duplicate\nDETAIL: Key (name)=(Bo) exists."],
    ["Lost Größe7", "Lost Größe88"],
    ["'sku'"],
    ["'price'"],
    [""],
]


def die(*messages, **fields):
    ids = [rows.job("dead", **fields) for _ in messages]
    for job, message in zip(ids, messages, strict=True):
        DeadJob.objects.filter(id=job).update(message=message)
    return ids


def matching(**given):
    with reading() as snapshot:
        page = shapes.page(snapshot, "dead", given, Paging(), with_payloads=False)
    return sorted(job["id"] for job in page["items"])


def test_messages_that_differ_only_in_ids_and_numbers_are_one_group():
    expected = {ids[-1]: len(ids) for ids in (die(*messages) for messages in ALIKE)}

    with reading() as snapshot:
        assert {one.newest: one.jobs for one in groups.of_dead_jobs(snapshot)} == expected


def test_whole_message_chooses_its_problem_and_other_text_is_taken_as_typed():
    declined = die("Order 7 was declined", "Order 812 was declined")
    closed = die("The bank is 100% closed")

    assert matching(message="Order 7 was declined") == declined
    assert matching(message=" DECLINED ") == declined
    assert matching(message="812") == declined[1:]
    assert matching(message="%") == closed
    assert matching(message="nothing") == matching(problem="0123") == []


def test_message_cannot_be_used_to_guess_what_is_hidden():
    # Release 0.1.0 stored messages with their secrets.
    leaky = die("Refused opensesame", kwargs={"password": "opensesame"})

    assert matching(message="refused") == leaky
    assert matching(message="Refused opensesame") == matching(message="opens") == []
    with privacy.reader(sees_payloads=False), pytest.raises(InvalidOption, match="hidden"):
        matching(message="refused")


def test_a_hidden_text_does_not_count_towards_too_many_problems(monkeypatch):
    monkeypatch.setattr(messages, "_MOST_GROUPS", 1)
    die("Refused opensesame", "Refused and lost opensesame", kwargs={"password": "opensesame"})
    assert matching(message="opens") == []
    with pytest.raises(InvalidOption, match="Give more"):
        matching(message="fused")


def test_each_problem_has_its_row_whose_link_and_buttons_reach_only_its_jobs(ana):
    viewer = staff("view_bus")
    declined = die("Order 1 was declined", "Order 2 was declined", "Order 3 was declined")
    others = die("No stock of 5", "No stock of 6", "The bank is closed")

    for visitor in (viewer, ana):
        page = visitor.refresh("/bus/dlq/")
        assert page.column("Problems", "Jobs") == ["3", "2", "1"]
        assert ("declined" in page.text) == (visitor is ana)
    row = page.one("table", aria_label="Problems").one("tbody").all("tr")[0]
    assert viewer.open(row.all("a")[0]["href"]).column("Problems", "Jobs") == ["3"]
    ana.confirm(row.all("button")[0]["formaction"])

    assert sorted(DeadJob.objects.values_list("id", flat=True)) == others
    assert {rows.state_of(job) for job in declined} == {"ready"}

    ana.confirm("/bus/actions/discard/?scope=all&message=bank")
    assert DeadJob.objects.count() == 2
    assert "bank" not in str(Activity.objects.latest("id").facts)
