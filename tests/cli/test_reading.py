from datetime import timedelta, timezone

import pytest

import djbus
from djbus.models import PublishedEvent
from tests.cli.console import bus, data, ids
from tests.cli.views import LISTS, every_view
from tests.dashboard import event_rows, rows

pytestmark = pytest.mark.django_db


def test_every_list_says_something_on_an_empty_bus():
    for line in LISTS:
        assert bus(*line.split()).out.strip(), line
        assert data(*line.split()), line


def test_every_view_fits_80_columns_and_has_json(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for words in every_view():
        shown = bus(*words)
        assert shown.code == 0, shown.err
        assert max(map(len, shown.out.splitlines())) <= 80, words
        assert bus(*words, "--json").out.startswith("{")


def test_a_pipe_gets_one_line_for_each_job_with_the_words_of_why():
    job = rows.job("dead", finished_at=rows.ago(hours=5))

    _heading, line = bus("jobs").out.splitlines()

    assert line.split()[:2] == [str(job), "dead"]
    assert line.endswith(str(djbus.why(job)))
    assert bus("why", job).out == f"{djbus.why(job)}\n"


def test_status_exits_with_3_when_stalled_and_if_strict_when_degraded():
    assert (bus("status").code, bus("status", "--strict").code) == (0, 3)
    rows.job("ready", run_at=rows.ago(hours=2))

    stalled = bus("status")

    assert stalled.code == 3
    assert str(djbus.health().reasons[0]) in stalled.out


def test_pages_cover_the_list_once_and_say_what_is_left():
    made = rows.jobs(7)[::-1]

    first = data("jobs", "--limit", 3)

    assert (first["total"], first["total_capped"], first["has_more"]) == (7, False, True)
    assert [job for page in (1, 2, 3) for job in ids("jobs", limit=3, page=page)] == made
    assert bus("jobs", "--limit", 3, "--page", 2).err == "4 to 6 of 7. Next: --page 3\n"
    assert data("jobs", "--page", 9)["total"] == 7


def test_times_ids_and_states_in_any_usual_form():
    old, new = rows.job(enqueued_at=rows.ago(hours=3)), rows.job()
    rows.job("cancelled")
    between = rows.ago(hours=2).astimezone(timezone(timedelta(hours=5, minutes=30)))
    forms = ["%Y-%m-%dT%H:%M:%S.%f%z", "%Y-%m-%d %H:%M%z", "%Y%m%dT%H%M%S%z", "%G-W%V-%uT%H:%M%z"]

    for since in ["2h", " 2 Hours ago", "PT2H", between.isoformat(), *map(between.strftime, forms)]:
        assert ids("jobs", "--state", " READY", "--since", since) == [new], since
    assert ids("Jobs", "--until", "2h") == [old]
    assert len(ids("jobs", "--state", "Canceled", "--until", "now")) == 1
    assert {data("stats", "--period", one)["period"] for one in ("1d", "24 Hours", "P1D")} == {
        "24h"
    }
    assert {data("why", text)["id"] for text in (f"#{old}", f" {old}\r", f"Job {old}")} == {old}


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("jobs --state redy", 2, "Choose from: all, ready"),
        ("jobs --since soon", 2, "is not a time"),
        ("jobs --limit 101", 2, "from 1 to 100"),
        ("jobs --page 401", 2, "first 10,000 rows"),
        ("why 1,234", 2, "is not an id"),
        ("why 999999999", 1, "There is no job 999999999"),
        ("batches show 999999999", 1, "There is no batch"),
        ("events show x", 1, "There is no event"),
        ("deploy runs x", 1, "There is no deploy task 'x'"),
        ("stats --period 2h", 2, "1h, 6h"),
        ("", 2, "Name a subcommand"),
    ],
)
def test_bad_input_names_its_cause(line, code, cause):
    outcome = bus(*line.split())

    assert (outcome.code, cause in outcome.err) == (code, True), outcome.err


def test_users_text_is_neither_markup_nor_control_characters():
    text = "[bold]:smile:[/x]\x1b[2J\x9b\r\u202e\x07"
    job = rows.job("dead", args=[text], labels={"a": text}, message=text, queue=text, task=text)
    djbus.pause("mail", f"{text}\nforged", by=text)

    for words in (["show", job], ["jobs"], ["dlq"], ["queues"], ["activity"]):
        out = bus(*words).out
        assert r"[bold]:smile:[/x]\x1b[2J\x9b\r\u202e\x07" in out
        assert "\nforged" not in out
        assert (out + bus(*words, "--json").out).replace("\n", "").isprintable()


def test_secrets_are_hidden_wherever_payloads_are_shown():
    views = every_view()
    secret = {"api_key": "hush"}
    job = rows.job("succeeded", kwargs=secret, labels=secret, result='{"password": "hush"}')
    event = PublishedEvent.objects.get(event_id=djbus.publish("a.b", secret, headers=secret))

    assert "api_key=" in bus("show", job).out
    for words in [*views, ["show", job], ["events", "show", event.event_id]]:
        assert "hush" not in bus(*words).out + bus(*words, "--json").out


@pytest.mark.parametrize("width", [40, 60, 80, 120])
def test_a_narrow_terminal_splits_no_name_or_id(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    task, event = "shop.warehouse.tasks.send_receipt", djbus.publish("orders.coffee.shipped", {})
    rows.job("scheduled", task=task, queue="partner-marketplace")
    worker = rows.process(id="web-7f9c6d5b8-x2k4q:11083:be7f28")
    wanted = {
        "jobs": {"scheduled", task, "partner-marketplace"},
        "events": {event, "orders.coffee.shipped"},
        "processes": {worker.id, "worker"},
    }

    for name, words in wanted.items():
        out = bus(name).out
        assert words <= set(out.split()), out
        assert max(map(len, out.splitlines())) <= width


def test_deliveries_are_mentioned_only_if_the_filters_match_some():
    event_rows.register("hooks.crm", "orders.#")
    event_rows.publish()
    [delivery] = ids("jobs", "--deliveries")

    assert "Add --deliveries" in bus("jobs", "--queue", "mail").err
    assert data("jobs", "--state", "ready")["deliveries_left_out"]
    assert bus("jobs", "--state", "running").err == ""
    assert (
        bus("jobs", "--queue", "mial").err == "No queue is known as 'mial'. Did you mean 'mail'?\n"
    )
    assert ids("jobs", "--search", delivery) == [delivery]


def test_json_may_come_before_the_subcommand():
    assert bus("--json", "dlq", "list").out == bus("dlq", "list", "--json").out != bus("dlq").out
