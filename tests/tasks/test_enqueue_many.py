import pytest
from asgiref.sync import async_to_sync
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

import djbus
from djbus import testing
from djbus.models import Job
from djbus.tasks.serialization import codec
from tests.project.models import Note
from tests.support.databases import query
from tests.tasks import framework
from tests.tasks.listening import listening
from tests.tasks.samples import echo, note, notes, plain_echo

pytestmark = pytest.mark.django_db
MORE_THAN_A_STATEMENT = 5100


def test_ids_come_in_order_with_each_jobs_own_task_and_options():
    tasks = [echo, plain_echo.using(priority=5), echo.using(delay=60, queue_name="late")] * 2
    ids = djbus.enqueue_many(djbus.job(task, n) for n, task in enumerate(tasks))

    results = [framework.default_task_backend.get_result(id) for id in ids]
    assert [(result.id, result.task, result.args) for result in results] == [
        (ids[n], task, [n]) for n, task in enumerate(tasks)
    ]
    assert testing.drain() == 4


def test_jobs_run_in_the_order_given():
    djbus.enqueue_many(djbus.job(note.using(queue_name=text), text) for text in "cabca")
    testing.drain()

    assert notes() == list("cabca")


def test_labels_go_to_the_right_jobs():
    labelled = echo.using(labels={"n": "{value}\n"})
    djbus.enqueue_many(djbus.job(task, n) for n, task in enumerate([echo, labelled] * 2 + [echo]))

    stored = Job.objects.order_by("id").values_list("labels", flat=True)
    assert list(stored) == [None, {"n": "1\n"}, None, {"n": "3\n"}, None]


def test_long_generator_takes_few_statements_and_keeps_its_order():
    with CaptureQueriesContext(connection) as queries:
        ids = djbus.enqueue_many(djbus.job(echo, n) for n in range(MORE_THAN_A_STATEMENT))

    payloads = dict(Job.objects.values_list("id", "payload"))
    assert [payloads[int(id)] for id in ids] == [f"[[{n}],{{}}]" for n in range(len(payloads))]
    assert 2 <= sum("enqueue" in query["sql"] for query in queries) <= 3


def test_large_payloads_are_spread_over_statements():
    with CaptureQueriesContext(connection) as queries:
        ids = djbus.enqueue_many(djbus.job(echo, "x" * 1_000_000) for _ in range(6))

    assert len(set(ids)) == Job.objects.count() == 6
    assert sum("enqueue" in query["sql"] for query in queries) > 1


@pytest.mark.parametrize(
    ("last", "error", "words"),
    [
        (lambda: djbus.job(echo, 1j), TypeError, "Item 5100: .*'value'"),
        (lambda: djbus.job(note), TypeError, "Item 5100: .*missing"),
        (lambda: echo, TypeError, r"djbus\.job\(\).*item 5100"),
        (lambda: 1 / 0, ZeroDivisionError, "division"),
    ],
    ids=["payload", "signature", "no job", "generator"],
)
def test_late_error_leaves_no_job_at_all(last, error, words):
    def jobs():
        yield from [djbus.job(echo)] * MORE_THAN_A_STATEMENT
        yield last()

    with pytest.raises(error, match=words):
        djbus.enqueue_many(jobs())

    assert not Job.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_all_or_none_holds_outside_a_transaction_too():
    with pytest.raises(ValueError, match="NUL"):
        djbus.enqueue_many([djbus.job(echo)] * MORE_THAN_A_STATEMENT + [djbus.job(echo, "\0")])

    assert not Job.objects.exists()


def test_generator_may_read_the_database_as_it_goes():
    Note.objects.bulk_create(Note(text=text) for text in "abc")
    rows = Note.objects.order_by("id").iterator(chunk_size=1)
    djbus.enqueue_many(djbus.job(echo, row.text) for row in rows)

    assert [result.args for result in testing.enqueued()] == [["a"], ["b"], ["c"]]


def test_nothing_gives_no_ids():
    assert djbus.enqueue_many(iter([])) == []


def test_enqueued_is_sent_for_each_job():
    with listening(framework.signals.task_enqueued) as received:
        ids = djbus.enqueue_many(djbus.job(echo, (n,)) for n in range(3))

    assert [each.result for each in received] == [echo.get_result(id) for id in ids]
    assert {each.sender for each in received} == {djbus.Backend}


def test_async_code_can_enqueue_many():
    [id] = async_to_sync(djbus.aenqueue_many)([djbus.job(echo, 1)])

    assert echo.get_result(id).args == [1]


def test_job_is_not_enqueued_until_asked():
    spec = djbus.job(echo, 1)
    assert not Job.objects.exists()

    assert spec.enqueue() == testing.enqueued()[0]


def test_job_takes_a_task_and_not_its_function():
    with pytest.raises(TypeError, match="takes a task first, not function"):
        djbus.job(echo.func)


def test_generator_that_queries_finds_the_statements_that_were_sent_ahead():
    seen = []

    def jobs():
        for n in range(1000):
            if n % 250 == 0:
                seen.append(Job.objects.count())
                echo.enqueue("single")
            yield djbus.job(echo, n)

    ids = djbus.enqueue_many(jobs())

    payloads = dict(Job.objects.values_list("id", "payload"))
    assert [payloads[int(id)] for id in ids] == [f"[[{n}],{{}}]" for n in range(1000)]
    assert (seen, len(payloads)) == ([0, 251, 252, 753], 1004)


@pytest.mark.parametrize("queries", [False, True])
def test_error_of_a_statement_that_was_sent_ahead_is_raised_and_leaves_no_job(queries):
    query("ALTER TABLE djbus_job ADD CONSTRAINT not_seven CHECK (payload <> '[[7],{}]')")
    jobs = (djbus.job(echo, n + (queries and Note.objects.count())) for n in range(300))

    with pytest.raises(IntegrityError, match="not_seven"):
        djbus.enqueue_many(jobs)

    assert not Job.objects.exists()


def test_savepoint_that_a_generator_rolls_back_takes_no_job_with_it():
    def jobs():
        for n in range(800):
            with transaction.atomic():
                yield djbus.job(echo, n)
                transaction.set_rollback(n == 249)

    ids = djbus.enqueue_many(jobs())

    payloads = dict(Job.objects.values_list("id", "payload"))
    assert [payloads.get(int(id)) for id in ids] == [f"[[{n}],{{}}]" for n in range(800)]


FLAT = st.none() | st.booleans() | st.integers() | st.text(max_size=8)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(FLAT, max_size=3),
    st.dictionaries(st.text(max_size=3) | st.just(codec.TAG), FLAT, max_size=2),
    st.sampled_from([40, 1000]),
)
def test_short_way_of_encoding_gives_the_same_text(args, kwargs, limit):
    if text := codec.encode_flat_call(args, kwargs, limit):
        assert text == codec.encode([args, kwargs], True, limit, depth=-2)
    assert codec.encode_flat_call([1, "é"], {"to": None}, 1000) == '[[1,"é"],{"to":null}]'
