"""Ids are never issued twice, whatever happens to the sequences."""

import json
from io import StringIO

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import transaction

import djbus
from djbus import testing
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.models import FinishedJob, Job, PublishedEvent, StreamMessage
from djbus.store import sequences, upkeep
from tests.limits.desk import Desk
from tests.support.databases import query
from tests.workflows.tasks import give

pytestmark = pytest.mark.django_db(transaction=True)

SEQUENCES = "SELECT relname FROM pg_class WHERE relkind = 'S' AND relname LIKE 'djbus%%'"


@pytest.fixture(autouse=True)
def mature_sequences():
    """Leaves the sequences as it found them, since no rollback does."""
    found = query("SELECT sequencename, last_value FROM pg_sequences")
    for (name,) in query(SEQUENCES):
        query("SELECT setval(%s, 5000)", [name])
    yield
    for name, value in found:
        query("SELECT setval(%s, %s, %s)", [name, value or 1, value is not None])


def lose_sequences():
    for (name,) in query(SEQUENCES):
        query("SELECT setval(%s, 1, false)", [name])


def leave_history():
    """A live job, and after it some that have ended. Gives the highest id."""
    give.using(delay=3600).enqueue("waiting")
    djbus.publish("nobody.listens")
    last = [give.enqueue(n) for n in range(3)][-1]
    testing.drain()
    return int(last.id)


def in_transaction():
    with transaction.atomic():
        return give.enqueue(1).id


def in_batch():
    with djbus.batch("new") as batch:
        give.enqueue(1)
    return batch.id


@pytest.mark.parametrize(
    "issue",
    [
        lambda: give.enqueue(1).id,
        in_transaction,
        in_batch,
        lambda: djbus.enqueue_many([djbus.job(give, 1)])[0],
        lambda: djbus.enqueue_many([djbus.job(give.using(unique=True), 1)])[0],
    ],
)
def test_first_id_after_a_move_without_sequences_is_new(issue):
    highest = leave_history()
    lose_sequences()

    assert int(issue()) > highest
    assert testing.drain() == 1
    assert query("SELECT nextval('djbus_tally_id_seq')")[0][0] > 5000


def test_ids_whose_rows_were_pruned_are_not_issued_again():
    highest, event = leave_history(), PublishedEvent.objects.get().id
    sequences.keep(Caller())
    Job.objects.all().delete()
    upkeep.prune(Caller(), 0)
    assert FinishedJob.objects.count() == PublishedEvent.objects.count() == 0
    lose_sequences()

    djbus.publish("nobody.listens")
    assert PublishedEvent.objects.get().id > event
    assert int(give.enqueue(1).id) > highest


def test_stream_goes_on_in_order_after_a_move_without_sequences():
    djbus.stream("news").send("before")
    lose_sequences()
    djbus.stream("news").send("after")

    messages = StreamMessage.objects.order_by("id").values_list("data", "position")
    assert list(messages) == [("before", 1), ("after", 2)]


def test_sqlsequencereset_sets_back_no_lasting_id():
    highest = leave_history()
    PublishedEvent.objects.all().delete()
    query(call_command("sqlsequencereset", "djbus", no_color=True, stdout=StringIO()))

    assert int(give.enqueue(1).id) == highest + 1
    assert query("SELECT nextval('djbus_publishedevent_id_seq')") == [(5002,)]


def test_scheduler_mends_a_sequence_that_was_set_back_by_hand(caplog):
    highest = leave_history()
    query("SELECT setval('djbus_job_id_seq', max(id)) FROM djbus_job")
    sequences.keep(Caller())

    assert int(give.enqueue(1).id) > highest
    assert "The sequence of djbus_job was behind" in caplog.text


def test_dump_loads_into_a_database_that_has_issued_fewer_ids(tmp_path):
    def dump():
        call_command("dumpdata", "djbus", output=(path := tmp_path / "bus.json"), verbosity=0)
        return json.loads(path.read_text())

    dead, desk = give.using(labels={"shop": "7"}, keep=90).enqueue("dead"), Desk()
    desk.bury(*desk.claim())
    with djbus.batch("open"):
        waiting = give.using(after=dead).enqueue("dependant")
    djbus.schedule("yearly", djbus.job(give, 1), "0 0 1 1 *")
    djbus.stream("news").send("hello")
    highest = leave_history()
    upkeep.roll_up(Caller(), 0)
    before = dump()
    for model in apps.get_app_config("djbus").get_models():
        model.objects.all().delete()
    lose_sequences()
    query("SELECT setval('djbus_job_id_seq', 2000)")

    call_command("loaddata", tmp_path / "bus.json", verbosity=0)

    assert dump() == before
    assert int(give.enqueue("new").id) > highest
    djbus.redrive(dead.id)
    assert testing.drain() == 3
    assert give.get_result(waiting.id).return_value == "dependant"


def test_routines_that_run_as_their_owner_touch_nothing_of_anyone_elses():
    [tables] = Caller().run(Call("numbered_tables"))
    assert {f"{name}_id_seq" for (name,) in tables} == {name for (name,) in query(SEQUENCES)}

    with transaction.atomic():
        # An app called "djbus_extras" has such a table.
        query("CREATE TABLE djbus_extras_note (id serial)")
        query("INSERT INTO djbus_extras_note VALUES (7)")
        Caller().run(Call("restore_sequence", ["djbus_extras_note"]))
        sequences.keep(Caller())
        assert query("SELECT nextval('djbus_extras_note_id_seq')") == [(1,)]

        query("CREATE FUNCTION format(text, text) RETURNS text RETURN 'not the built-in'")
        sequences.keep(Caller())
        transaction.set_rollback(True)
