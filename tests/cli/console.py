"""`manage.py bus`, run in the test's process."""

import io
import json
from typing import NamedTuple

from django.core.management import CommandError, call_command


class Tty(io.StringIO):
    def isatty(self):
        return True


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def bus(*words, typing=None, **options):
    """With `typing`, stdin and stderr are a terminal."""
    stdin = io.StringIO() if typing is None else Tty(typing)
    out, err = io.StringIO(), type(stdin)()
    try:
        call_command("bus", *words, stdin=stdin, stdout=out, stderr=err, **options)
    except CommandError as error:
        return Outcome(error.returncode, out.getvalue(), f"{err.getvalue()}{error}")
    return Outcome(0, out.getvalue(), err.getvalue())


def data(*words, **options):
    outcome = bus(*words, "--json", **options)
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def ids(*words, **options):
    return [item["id"] for item in data(*words, **options)["items"]]
