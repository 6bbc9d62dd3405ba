"""Steps in a job that another backend runs as it is enqueued. Nothing is stored or waits."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NoReturn

from django.db import transaction

from djbus.exceptions import StepError
from djbus.steps import functions
from djbus.steps.backfill import Options
from djbus.steps.sources import Source


def receive() -> NoReturn:
    raise StepError(
        "receive() needs djbus.Backend, as another backend cannot suspend a job. "
        "In a test, use djbus.testing.inline() or drain()."
    )


def each(source: Source, handle: Callable[[list[Any]], object], options: Options) -> int:
    cursor, done = None, 0
    while True:
        with transaction.atomic(source.alias) if options.atomic and source.alias else nullcontext():
            if (page := source.page(cursor, options.size)) is None:
                return done
            cursor, done = page.cursor, done + len(page.rows)
            functions.settled(handle(page.rows))
