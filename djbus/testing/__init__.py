"""Run jobs inside a test: in its thread, on its connection and in its transaction.

Jobs take the same path as in a worker, so retries, middleware and signals behave as they will in
production.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from djbus import compat, conf
from djbus.conf import values
from djbus.conf.clock import utc
from djbus.db import time_travel
from djbus.db.caller import Caller
from djbus.events import relay, topics
from djbus.events.encoding import EncodedEvent
from djbus.exceptions import BusError, InvalidOption
from djbus.insight.logs import reads as log_reads
from djbus.insight.logs.reads import LogLine
from djbus.limits import waking
from djbus.models import Job, PublishedEvent
from djbus.store import records, upkeep
from djbus.store.steps import NEVER
from djbus.streams import log
from djbus.tasks import ids, registry, results
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import AnyTask
from djbus.tasks.enqueueing import single
from djbus.tasks.execution import reports
from djbus.tasks.options import read_option
from djbus.tasks.reporting import operator_signals
from djbus.tasks.serialization.tags import Event
from djbus.testing import ticks
from djbus.testing.messages import Sent as Sent
from djbus.testing.messages import streamed
from djbus.testing.runner import Runner, catch_up

if TYPE_CHECKING:
    from djbus.alerts.alert import Alert

__all__ = ["advance", "alerts", "drain", "enqueued", "inline", "logged", "published", "streamed"]


def drain(*, scheduled: bool = False, raise_errors: bool = True, max_jobs: int = 10_000) -> int:
    """Run every job that is due, and those that they enqueue. Gives the number of runs.

    With `scheduled`, delayed jobs and retries run too, in the order of their times. A task's
    error is recorded and then raised, unless `raise_errors` is off. A chunk that is not full runs
    once nothing else is due, and each of its items counts as a run. Under time-machine or
    freezegun, what is due goes by the test's clock, and includes the ticks of recurring entries.
    """
    runner, runs, steps = Runner(raise_errors), 0, 0
    if time_travel.is_on():
        ticks.fire(Caller(), ticks.declare(Caller()))
    # A job whose task is missing would come back for ever, as no real time passes.
    waiting = Job.objects.filter(state__in=["scheduled", "retrying"], unknown_since=None)
    # A job that waits for an event with no timeout has no time to come.
    waiting = waiting.filter(run_at__lt=NEVER)
    # Jobs that stayed where they were at their time, as another connection has locked them.
    locked: list[int] = []
    while True:
        if due := runner.next_due():
            if steps - runner.held_back >= max_jobs:
                raise BusError(
                    f"drain() has run {runs:,} jobs and more are due. If no task keeps snoozing "
                    "or enqueueing itself, pass a higher max_jobs."
                )
            if report := runner.run(due):
                runs += len(reports.of_jobs([report]))
            steps += 1
        elif scheduled and (soonest := waiting.exclude(pk__in=locked).order_by("run_at").first()):
            catch_up(Caller(), soonest.run_at)
            locked += waiting.filter(pk=soonest.pk).values_list("pk", flat=True)
        elif not runner.end_filling():
            return runs


def advance(duration: float | timedelta | str) -> None:
    """Make it as if that long had passed for jobs and schedules. `drain()` runs what is due."""
    seconds = read_option("The duration of advance()", values.duration, duration)
    caller = Caller()
    registry.discover()
    declared = ticks.declare(caller)
    relay.move_all(caller, conf.current().outboxes)
    log.place(caller)
    upkeep.shift_time(caller, seconds)
    while log.place(caller).next_in == 0:
        continue
    catch_up(caller)
    waking.sweep_all(caller)
    ticks.fire(caller, declared)
    while discarded := upkeep.discard_dead(caller, conf.current().keep_dead):
        operator_signals.dropped(caller, "discarded", discarded, set(discarded))
    while upkeep.prune(caller, conf.current().keep_finished) or upkeep.roll_up(caller, 1):
        continue


@contextmanager
def inline(*, raise_errors: bool = True) -> Iterator[None]:
    """Run each job as it is enqueued, once and whatever its delay. Also works as a decorator."""
    run = Runner(raise_errors).run_at
    single.inline_runner.register(run)
    try:
        yield
    finally:
        single.inline_runner.unregister(run)


def enqueued(task: AnyTask | None = None) -> "list[compat.TaskResult[..., Any]]":
    """List the waiting jobs of a task, or of all tasks, oldest first."""
    waiting = Job.objects.exclude(state="running").order_by("id")
    if task is not None:
        if not compat.is_task(task):
            raise InvalidOption(f"enqueued() takes a task, not {type(task).__name__}.")
        waiting = waiting.filter(task__in=[task.module_path, *adopt(task).aliases])
    registry.discover()
    found = (records.find(Caller(), number) for number in waiting.values_list("id", flat=True))
    return [results.of_record(record) for record in found if record]


def alerts() -> "list[Alert]":
    """List the alerts that there is cause for now, but those about `runbus`. None is sent."""
    from djbus.testing import alerting

    return alerting.present()


def logged(job: ids.JobRef) -> list[LogLine]:
    """List the kept lines that a job has logged or printed, in all its attempts, oldest first.

    assert [line.text for line in logged(result)] == ["Charging order 7"]
    """
    if not records.find(Caller(), number := ids.job_id(job)):
        raise ids.not_found(number)
    runs = log_reads.page(number, 1, size=10_000).rows
    return [line for run in runs for line in run.first + run.last]


def published(pattern: str = "#") -> list[Event]:
    """List the kept events whose topics match, oldest first, those of an outbox included."""
    pattern = read_option("The pattern of published()", topics.read_pattern, pattern)
    matcher = topics.Matcher([(True, [pattern])])
    relay.move_all(Caller(), conf.current().outboxes)
    return [
        EncodedEvent(one.event_id, one.topic, one.payload, one.headers)
        ._replace(replayed_from=one.replayed_from, published_at=utc(one.published_at))
        .decode()
        for one in PublishedEvent.objects.order_by("id")
        if matcher.match(one.topic)
    ]
