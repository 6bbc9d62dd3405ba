"""`sleep` and `receive`: steps that wait for a time or an event."""

from datetime import datetime
from typing import Any

from djbus.conf import values
from djbus.events import topics
from djbus.exceptions import InvalidOption
from djbus.steps.log import Entry, StepLog
from djbus.store.steps import Wait
from djbus.tasks.enqueueing import single
from djbus.tasks.options import read_option

MOST_TOPICS = 100


def read_end(subject: str, end: object) -> Wait:
    if isinstance(end, datetime):
        return Wait(until=single.instant(end))
    return Wait(seconds=read_option(subject, values.delay, end))


def read_topics(given: tuple[object, ...]) -> tuple[str, ...]:
    if len(given) == 1 and isinstance(given[0], list | tuple | set | frozenset):
        given = tuple(given[0])
    if not 1 <= len(given) <= MOST_TOPICS:
        raise InvalidOption(f"receive() takes from 1 to {MOST_TOPICS} topics, not {len(given):,}.")
    return tuple(sorted({read_option("The topic", topics.read_topic, one) for one in given}))


def read_receive(
    given: tuple[object, ...], timeout: object, name: str | None
) -> tuple[str, tuple[str, ...], Wait]:
    """The name of the step, its topics and its end."""
    awaited = read_topics(given)
    end = Wait() if timeout is None else read_end("The timeout of receive()", timeout)
    return ", ".join(awaited)[: values.LONGEST_NAME] if name is None else name, awaited, end


def sleep(log: StepLog, entry: Entry, end: Wait) -> None:
    log.begin(entry)
    # `djbus.testing.inline` runs every job whatever its delay.
    wait = Wait(seconds=0) if single.inline_runner.current else end
    log.finish_wait(entry, log.advance(entry, wait))


def receive(log: StepLog, entry: Entry, awaited: tuple[str, ...], end: Wait) -> Any:
    log.begin(entry)
    wait = end._replace(detail={"topics": awaited}, after_event=log.last_events.get(awaited))
    found = log.advance(entry, wait)
    log.last_events[awaited] = found.event
    return log.finish_wait(entry, found)
