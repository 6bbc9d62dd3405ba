"""The Outbox page's sentences. Relaying itself is tested with two databases, elsewhere."""

import djbus
from djbus.events import outbox
from djbus.models import OutboxEvent, Relay
from tests.dashboard import rows
from tests.dashboard.event_rows import into_outbox
from tests.dashboard.visitor import staff
from tests.support.databases import query

OUTBOX = "/bus/outbox/"


def test_outbox_shows_what_waits_and_why_it_is_not_moving(ana, monkeypatch):
    def said():
        verdicts = {one.code: one.facts["verdict"] for one in djbus.health().reasons}
        return ana.refresh(OUTBOX).one(class_="bus-lead").text, verdicts.get("outbox_stuck")

    def check(words, verdict):
        assert (said()[0][: len(words)], said()[1]) == (words, verdict)

    into_outbox(monkeypatch, "orders.paid", "stock.low", at=rows.ago(minutes=3))
    page = ana.refresh(OUTBOX)
    assert [one.text for one in page.all("dd")] == ["2", "3 min"]
    assert page.column("The oldest pending events", "Topic") == ["orders.paid", "stock.low"]

    check("Stalled No scheduler is running", "stalled")
    rows.process("scheduler")
    check("Stalled No runbus is relaying it", "stalled")
    Relay.objects.create(alias="default", looked_at=rows.ago(), error="k-error")
    check("Failing The relay is failing", "stalled")
    assert "k-error" in ana.refresh(OUTBOX).text
    assert "k-error" not in staff("view_bus").refresh(OUTBOX).text
    Relay.objects.update(looked_at=rows.ago(), error="")
    check("Stalled The relay has not seen these for 3 min", "stalled")
    Relay.objects.update(looked_at=rows.ago(), moved_at=rows.ago())
    check("Flowing Events are being relayed", None)
    OutboxEvent.objects.all().delete()
    check("Idle Nothing waits", None)
    Relay.objects.update(looked_at=rows.ago(hours=1))
    check("No worker No runbus is relaying it", None)


def test_outbox_that_cannot_be_read_or_has_no_table_says_so(ana, monkeypatch):
    def assert_unknown(why):
        page = ana.refresh(OUTBOX)
        [reason] = (one for one in djbus.health().reasons if one.code == "outbox_stuck")
        assert [one.text for one in page.all("dd")] == ["Unknown"] * 2
        assert why in page.text
        assert why in str(reason)

    into_outbox(monkeypatch, at=None)

    query("ALTER TABLE djbus_outboxevent DROP COLUMN topic")
    assert_unknown("cannot read that database")

    query("DROP TABLE djbus_outboxevent")
    monkeypatch.setattr(outbox, "_has_table", set())
    assert_unknown("manage.py migrate --database default")
