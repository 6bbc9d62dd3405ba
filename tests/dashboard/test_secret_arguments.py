"""A secret argument is hidden wherever it goes: pages, the CLI, keys, labels and the log."""

import html
import json
import logging
import shlex
import traceback
from urllib.parse import quote

import pytest
from django.core.management import call_command
from django.views.decorators.debug import sensitive_variables
from psycopg import sql

import djbus
from djbus import Concurrency, Unique, private_apis, testing
from djbus.db.caller import Caller
from djbus.models import Job
from djbus.runtime import manifest
from djbus.tasks.serialization import redaction, secret_arguments
from djbus.tasks.serialization.secret_runs import Runs
from tests.dashboard import rows
from tests.tasks.framework import task as django_task

SECRET = "hush/hush'99"


@djbus.task(max_attempts=1)
def log_in(user, password, *, note=""):
    try:
        raise ExceptionGroup("both", [KeyError(password), OSError(quote(password, safe=""))])
    except ExceptionGroup as error:
        raise ValueError(f"{user} cannot use {password}") from error


@djbus.task
@sensitive_variables("pin")
def unlock(user, pin):
    pass


@djbus.task
@sensitive_variables()
async def unlock_all(*pins):
    pass


@django_task(takes_context=True)
def of_django(context, user, token):
    pass


@pytest.fixture
def everything_shown(ana, capsys):
    def read(*jobs, overview=True):
        urls = ["jobs/", "dlq/", "locks/", "recurring/", *(f"jobs/{job}/" for job in jobs)]
        urls += [""] * overview
        for words in [["jobs"], ["locks"], *(["show", str(job)] for job in jobs)]:
            call_command("bus", *words, "--json")
        return capsys.readouterr().out + "".join(ana.refresh(f"/bus/{url}").html for url in urls)

    return read


def test_argument_is_hidden_by_its_parameter_however_it_was_passed(everything_shown):
    jobs = [
        log_in.enqueue("plain-1", SECRET),
        unlock.enqueue("plain-2", SECRET),
        unlock.enqueue("plain-3", pin=SECRET),
        of_django.enqueue("plain-4", SECRET),
        unlock_all.enqueue(SECRET, SECRET),
    ]
    djbus.schedule("nightly", djbus.job(log_in, "plain-5", SECRET), "@daily")

    shown = everything_shown(*(job.id for job in jobs))

    assert "hush" not in shown
    assert all(f"plain-{number}" in shown for number in range(1, 6))


def test_page_knows_from_runbus_the_parameters_of_code_that_it_has_not_imported(ana):
    declared = [
        one._replace(key=one.key.replace(__name__, "elsewhere.tasks"))
        for one in manifest.read().declared
        if one.kind == secret_arguments.KIND
    ]
    manifest.declare(Caller(), "host", "", 60, declared)

    for task in ("log_in", "unlock", "of_django"):
        job = rows.job("dead", task=f"elsewhere.tasks.{task}", args=["plain", SECRET])
        for page in (ana.refresh(f"/bus/jobs/{job}/"), ana.press(f"/bus/actions/edit/?job={job}")):
            assert ("hush" in page.html, "plain" in page.text) == (False, True)


def test_positional_text_is_hidden_while_nothing_tells_the_parameters(everything_shown):
    assert "hush" not in everything_shown(rows.job(task="tests.unseen.log_in", args=[SECRET]))


@pytest.mark.parametrize("key", ["reset:{password}", lambda password: f"reset:{password[:9]}"])
def test_key_or_label_from_a_secret_is_stored_as_a_digest_that_still_matches(db, key):
    task = log_in.using(
        unique=Unique(key),
        concurrency=Concurrency(1, "user:{user}"),
        labels={"made": "{password}", "copied": f"is {SECRET}", "user": "{user}"},
    )

    results = [task.enqueue("ana", one) for one in (SECRET, SECRET, "another one")]

    assert [one.duplicate for one in results] == [False, True, False]
    job = Job.objects.get(id=results[0].id)
    assert "hush" not in json.dumps([job.unique_key, job.limits, job.labels, job.overrides])
    assert (job.limits["concurrency"], job.labels["user"]) == ("concurrency:user:ana", "ana")


def test_key_that_equals_a_secret_by_chance_still_excludes_its_like(db):
    task = log_in.using(unique=Unique(lambda user: user))

    results = [task.enqueue("acme-corp", password) for password in ("acme-corp", SECRET)]

    assert [one.duplicate for one in results] == [False, True]


def test_ordinary_name_with_a_broad_fragment_leaves_a_key_readable(settings):
    settings.DJBUS = {"REDACT": ["api", "auth", "key", "pass", "token"]}
    names = ["key", "author_id", "passenger", "signingKey", "auth", "passphrase", "x_token"]
    assert list(filter(redaction.is_secret_in_key, names)) == names[3:]


def test_keys_and_labels_that_were_stored_in_clear_are_hidden(everything_shown):
    call = {"task": log_in.module_path, "args": ["ana", SECRET], "labels": {"made": SECRET}}
    jobs = [rows.job(unique=f"reset:{SECRET}", **call), rows.job("dead", order=SECRET, **call)]
    jobs.append(rows.job("blocked", order=SECRET, **call))

    assert "hush" not in everything_shown(*jobs, overview=False)


@pytest.mark.parametrize("size", [0, 5000])
def test_error_that_repeats_a_secret_is_hidden_on_pages_and_in_the_log(
    everything_shown, caplog, size
):
    job = log_in.enqueue("ana", SECRET, note="x" * size)
    with caplog.at_level(logging.WARNING, "djbus"):
        testing.drain(raise_errors=False)

    shown = everything_shown(job.id)

    [record] = [one for one in caplog.records if one.name == "djbus"]
    logged = record.getMessage() + "".join(traceback.format_exception(*record.exc_info))
    for text in (shown, logged):
        assert "hush" not in text
        assert "ValueError: ana cannot use [redacted]" in text
        assert "OSError: [redacted]" in text
    assert not hasattr(record, "_scrubber")


def test_names_under_sensitive_variables_are_known_before_any_call():
    found = [private_apis.sensitive_variables_of(one.func) for one in (unlock, unlock_all, log_in)]
    assert found == [["pin"], ["*"], []]


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: sql.quote(text).removeprefix(" E"),
        lambda text: repr(text.encode())[1:],
        lambda text: f"'{html.escape(text)}'",
        shlex.quote,
    ],
    ids=["sql", "bytes", "html", "shell"],
)
def test_secret_is_hidden_whole_however_an_error_escapes_it(spell):
    secret = "Zq9\"hün'ter\\2Xy"
    assert Runs([secret]).hide(spell(secret)) == "'[redacted]'"
