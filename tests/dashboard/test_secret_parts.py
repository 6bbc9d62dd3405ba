"""A part of a secret, or its digest, is as hidden as the whole."""

import hashlib
import re

import pytest
from django.db import connection

import djbus
from djbus import Unique, testing
from djbus.exceptions import DuplicateJob
from djbus.models import FailedEvent
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.secret_values import Scrubber

TOKEN = "".join(hashlib.sha256(bytes([number])).hexdigest() for number in range(5))
DIGEST = re.compile("[0-9a-f]{32}")


@djbus.task(max_attempts=1)
def misuse(token, statement):
    with connection.cursor() as cursor:
        cursor.execute(statement, [token if "%s" in statement else int(token)])


@djbus.task(max_attempts=1, unique=Unique("r2:{token}", on_conflict="raise"))
def by_template(token):
    raise ValueError


@djbus.task(max_attempts=1, unique=Unique(on_conflict="raise"))
def by_arguments(token):
    raise ValueError


@djbus.task(max_attempts=1)
def twice():
    by_template.enqueue("1234")
    by_template.enqueue("1234")


def scrub(secret, text):
    return Scrubber(SecretArguments(), ((), {"token": secret}))(text)


def failures():
    return "".join(one.message + one.traceback for one in FailedEvent.objects.all())


@pytest.mark.parametrize("statement", ["select %s::int", "select %s, mistyped", "select 1"])
def test_error_that_cuts_a_secret_shows_no_part_of_it(transactional_db, caplog, statement):
    misuse.enqueue(TOKEN, statement)
    testing.drain(raise_errors=False)
    for text in (failures(), caplog.text):
        assert "[redacted]" in text
        assert not [at for at in range(len(TOKEN) - 7) if TOKEN[at : at + 8] in text]


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        (TOKEN, TOKEN[:8]),
        (TOKEN, TOKEN[100:108]),
        (TOKEN, TOKEN[-8:]),
        ("qwzxkvbnmlpoiuytrewqasdfghjklmnbvcxzpqowie", "rewqasdf"),
        ("correct horse battery staple and some more", "correct ho"),
        ("correct horse battery staple and some more", "e battery staple"),
        ("postgres://ann:s3cr+t/Pw@localhost:5432/shop", "s3cr%2Bt%2FPw"),
        ("-".join(map(str, range(30_000))), "20001-20002"),
    ],
    ids=range(8),
)
def test_any_long_run_is_hidden(secret, part):
    assert scrub(secret, f"<{part}...>") == "<[redacted]...>"
    long = "".join(map(chr, range(0x400, 0x500)))
    assert scrub(secret, f"{long}{part}") == f"{long}[redacted]"


@pytest.mark.parametrize(
    "secret",
    [
        TOKEN,
        "postgres://ann:s3cr3t@db.internal/connection/of/the/shop/in/town",
        "Once upon a time, "
        + f"the connection of the{' ' * 20}town was lost. " * 2000
        + "The end.",
    ],
    ids=range(3),
)
def test_what_a_text_shares_with_a_secret_by_chance_stays(secret):
    text = f"backends/postgresql/base.py\n{' ' * 20}^^^ no connection to one of the {TOKEN[:7]}!"
    assert scrub(secret, text) == text


@pytest.mark.parametrize("task", [by_template, by_arguments])
def test_duplicate_job_names_no_digest(db, task):
    dead = task.enqueue("1234")
    testing.drain(raise_errors=False)
    task.enqueue("1234")
    for call in (
        lambda: task.enqueue("1234"),
        lambda: djbus.enqueue_many([djbus.job(task, "5678")] * 2),
        lambda: djbus.redrive(dead),
    ):
        with pytest.raises(DuplicateJob, match=r"key '.*\[redacted\]'") as caught:
            call()
        assert not DIGEST.search(str(caught.value))


def test_job_without_secrets_shows_no_digest_of_another(db, caplog):
    twice.enqueue()
    testing.drain(raise_errors=False)
    assert "unique key '[redacted]'" in failures()
    assert not DIGEST.search(failures() + caplog.text)
    assert Scrubber(SecretArguments(), None)(f"[redacted]{TOKEN[:32]}!") == "[redacted]!"
