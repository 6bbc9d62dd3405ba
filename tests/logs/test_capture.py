"""What is kept of a job's output, and what is left as it was."""

import io
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import connection
from django.test.utils import CaptureQueriesContext

import djbus
from djbus.conf import reading
from djbus.exceptions import JobNotFound
from djbus.models import JobLog
from djbus.tasks.commands import run_command
from djbus.testing import drain, inline, logged
from tests.project import talking

pytestmark = pytest.mark.django_db
logger = logging.getLogger("shop.orders")
_bodies = []


@djbus.task
def perform(password=None):
    _bodies.pop()()


@djbus.task
def nap():
    logger.info("top")
    djbus.current_job().sleep("nap", 60)
    logger.info("woken")


def run(body, **arguments):
    _bodies.append(body)
    job = perform.enqueue(**arguments)
    drain()
    return job


def texts(job):
    return [line.text for line in logged(job)]


def test_records_and_printed_lines_are_kept_in_order_and_still_printed(capsys):
    def body():
        logger.debug("too low")
        logger.info("order %s", 7)
        print("one", "two\nthree")
        logging.LoggerAdapter(logger).info("adapted")
        logger.log(logging.INFO, "100%")
        sys.stderr.write("no end")

    assert [line[2:] for line in logged(run(body))] == [
        ("INFO", "shop.orders", "order 7"),
        ("stdout", "", "one two"),
        ("stdout", "", "three"),
        ("INFO", "shop.orders", "adapted"),
        ("INFO", "shop.orders", "100%"),
        ("stderr", "", "no end"),
    ]
    assert capsys.readouterr() == ("one two\nthree\n", "no end")


def test_handlers_levels_and_the_last_resort_are_as_they_were(monkeypatch, capsys):
    own, bare, seen = logging.getLogger("shop.own"), logging.getLogger("shop.bare"), []
    handler = logging.Handler()
    handler.emit = seen.append
    for one, handlers in ((own, [handler]), (bare, [])):
        monkeypatch.setattr(one, "propagate", False)
        monkeypatch.setattr(one, "handlers", handlers)
    before = dict(vars(logging.Logger)), threading.Thread.start, dict(vars(sys.stdout))

    def body():
        assert not own.isEnabledFor(logging.INFO)
        own.info("quiet", extra={"name": "would raise if it were enabled"})
        own.error("loud")
        bare.info("unseen")
        bare.warning("last resort")

    assert texts(run(body)) == ["quiet", "loud", "unseen", "last resort"]
    assert [(one.msg, one.funcName) for one in seen] == [("loud", "body")]
    assert capsys.readouterr().err == "last resort\n"
    assert (dict(vars(logging.Logger)), threading.Thread.start, dict(vars(sys.stdout))) == before


@pytest.mark.parametrize(
    ("configured", "kept"),
    [({}, ["httpx loud", "django"]), ({"django": {"level": "INFO"}}, ["httpx loud"])],
)
def test_a_level_that_the_project_has_set_holds(settings, monkeypatch, caplog, configured, kept):
    settings.DJBUS = {"LOGS": {"level": "DEBUG"}}
    monkeypatch.setitem(settings.LOGGING, "loggers", configured)
    caplog.set_level(logging.WARNING, "httpx")
    caplog.set_level(logging.INFO, "django")

    def body():
        logging.getLogger("httpx").info("httpx")
        logging.getLogger("httpx.client").info("its child")
        logging.getLogger("httpx").warning("httpx loud")
        logging.getLogger("django.request").debug("django")

    assert texts(run(body)) == kept


def test_bytes_are_kept_once_and_in_order_with_text(monkeypatch):
    console = io.TextIOWrapper(io.BufferedWriter(raw := io.BytesIO()), "utf-8")
    monkeypatch.setattr(sys, "stdout", console)

    def body():
        Context().run(print, "no job's")
        print("text")
        for piece in (b"caf\xc3", bytearray(b"\xa9 \xff\n"), memoryview(b"token=abc\n")):
            sys.stdout.buffer.write(piece)
        print("end", flush=True)

    assert texts(run(body)) == ["text", r"café \xff", "token=[redacted]", "end"]
    assert raw.getvalue() == b"no job's\ntext\ncaf\xc3\xa9 \xff\ntoken=abc\nend\n"
    assert not console.write_through


def test_a_loggers_filters_apply(monkeypatch):
    monkeypatch.setattr(logger, "filters", [lambda record: "private" not in record.msg])
    assert texts(run(lambda: [logger.info("private"), logger.info("public")])) == ["public"]


def test_tracebacks_are_kept_and_a_faulty_record_fails_nothing():
    def body():
        logger.info("%d", "text")
        try:
            {}["id"]
        except KeyError:
            logger.info("missed", exc_info=True)

    faulty, missed = texts(run(body))
    assert faulty == "%d (It could not be formatted: TypeError.)"
    assert missed.startswith("missed\nTraceback")
    assert missed.endswith("KeyError: 'id'")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a\0b \ud800 \u202e", r"a\x00b \ud800 \u202e"),
        ("\x1b[31mred\x1b[0m \x1b]0;title\x07", r"red \x1b]0;title\x07"),
        ("日本語 <b>%s</b> \\u0000 '", "日本語 <b>%s</b> \\u0000 '"),
        ("with hunter2-\x1b[1mxyzzy!", "with [redacted]!"),
        ("GET /a?access_token=abc&page=2", "GET /a?access_token=[redacted]&page=2"),
        ("{'api_key': 'a b', 'author': 'Ann'}", "{'api_key': [redacted], 'author': 'Ann'}"),
        ("Authorization: Bearer abc.def sent", "Authorization: [redacted] sent"),
        ("postgres://shop:abc@db/shop", "postgres://shop:[redacted]@db/shop"),
        ("Calling the API: orders, passed=3", "Calling the API: orders, passed=3"),
    ],
)
def test_text_is_cleaned_before_it_is_stored(text, kept, monkeypatch):
    monkeypatch.setattr(sys, "stdout", type("Null", (), {"write": lambda *_: 0})())
    job = run(lambda: [logger.info("%s", text), print(text)], password="hunter2-xyzzy")
    assert texts(job) == [kept, kept]
    assert "xyzzy" not in JobLog.objects.get().lines


def test_a_secret_that_is_printed_in_pieces_is_hidden(settings):
    settings.DJBUS = {"LOGS": {"max_bytes": 4096}}
    job = run(lambda: sys.stdout.writelines("hunter2-xyzzy " * 50), password="hunter2-xyzzy")
    assert "".join(texts(job)) == "[redacted] " * 50


def test_a_flood_keeps_its_ends_and_counts_the_rest(settings):
    settings.DJBUS = {"LOGS": {"max_bytes": 2000}}

    def body():
        for number in range(5000):
            logger.info("línea %s", number)
        logger.info("start%send", "語" * 10**5)

    kept, row = texts(run(body)), JobLog.objects.get()
    assert (kept[0], kept[-2]) == ("línea 0", "línea 4999")
    assert (kept[-1][:5], kept[-1][-3:]) == ("start", "end")
    assert len(kept) + row.left_out == 5001
    assert 1800 < len(row.lines.encode()) <= 2005


def test_threads_and_coroutines_write_to_their_job_and_one_that_outlives_it_nowhere():
    go, late = threading.Event(), []

    async def coroutine():
        await sync_to_async(logger.info)("sync")

    def first():
        pool.submit(logger.info, "pool of first").result()
        async_to_sync(coroutine)()
        late.append(threading.Thread(target=lambda: go.wait() and logger.info("late")))
        late[0].start()

    def second():
        go.set()
        late[0].join()
        pool.submit(logger.info, "pool of second").result()

    with ThreadPoolExecutor(1) as pool:
        jobs = run(first), run(second)
    assert list(map(texts, jobs)) == [["pool of first", "sync"], ["pool of second"]]


def test_a_job_inside_another_has_its_own_lines():
    inner = []
    _bodies.append(lambda: [print("a"), inner.append(talking.say.enqueue("b")), print("c")])
    with inline():
        outer = perform.enqueue()
    assert (texts(outer), texts(inner[0])) == (["a", "c"], ["b", "b"])


def test_a_failed_atomic_attempt_keeps_its_lines():
    job = talking.fail_atomically.enqueue()
    drain(scheduled=True, raise_errors=False)
    assert [(one.attempt, one.text) for one in logged(job)] == [(1, "attempt 1"), (2, "attempt 2")]


def test_each_run_of_a_job_with_steps_is_kept():
    job = nap.enqueue()
    drain(scheduled=True)
    assert [(one.attempt, one.text) for one in logged(job)] == [
        (1, "top"),
        (1, "top"),
        (1, "woken"),
    ]


def test_a_commands_output_is_in_its_log_once():
    job = run_command.enqueue("shell", "-v", "0", "-c", "print('from a command')")
    drain()
    assert texts(job) == ["from a command"]


def test_a_silent_job_makes_no_query_for_logs():
    with CaptureQueriesContext(connection) as queries:
        job = run(lambda: logger.debug("too low"))
    assert not [query for query in queries if "store_logs" in query["sql"]]
    assert logged(job) == []
    with pytest.raises(JobNotFound):
        logged(int(job.id) + 1000)


@pytest.mark.parametrize(
    ("setting", "kept"),
    [
        (None, []),
        ({"level": " debug "}, ["debug", "info", "printed"]),
        ({"level": logging.ERROR}, ["printed"]),
    ],
)
def test_the_setting_says_what_is_kept(settings, setting, kept):
    settings.DJBUS = {"LOGS": setting}
    job = run(lambda: [logger.debug("debug"), logger.info("info"), print("printed")])
    assert texts(job) == kept


@pytest.mark.parametrize("wrong", ["INFO", {"level": "LOUD"}, {"max_bytes": 0}, {"size": 1}])
def test_a_wrong_setting_is_named(wrong):
    [fault] = reading.read({"LOGS": wrong})[1]
    assert fault.startswith('DJBUS["LOGS"]')
