"""The tools. A docstring is what the assistant reads, and each answer is a shape of `insight`."""

from collections.abc import Callable
from typing import Annotated

from djbus.insight.alerts import reads as alert_reads
from djbus.insight.base.paging import MOST_ROWS, PAGE_SIZE, Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.entries import shapes as entry_shapes
from djbus.insight.events import shapes as event_shapes
from djbus.insight.health import shapes as health_shapes
from djbus.insight.jobs import fair_key_list
from djbus.insight.jobs import shapes as job_shapes
from djbus.insight.limits import shapes as limit_shapes
from djbus.insight.processes import shapes as process_shapes
from djbus.insight.queues import shapes as queue_shapes
from djbus.insight.statistics import reads as statistics_reads
from djbus.insight.tasks import shapes as task_shapes
from djbus.insight.tasks.reads import ORDERS
from djbus.insight.workflows import shapes as batch_shapes


def _about(text: str) -> str:
    """A parameter's description is plain text, since the JSON API works without pydantic."""
    return text


def _one_of(*choices: str) -> str:
    """Not an enum, so that "Dead" is understood, and a refusal has djbus's words."""
    return _about(f"One of: {', '.join(choices)}.")


_TIME = "ISO 8601, or a duration back such as 2h"
Page = Annotated[int, _about("From 1. Ask for the next while has_more is true.")]
Limit = Annotated[int, _about(f"Rows on a page, from 1 to {MOST_ROWS}.")]
Id = Annotated[int | str, _about("Its id.")]
Payloads = Annotated[bool, _about("Add arguments, results and error text, if the server allows.")]
Search = Annotated[str | None, _about("An id, part of a task's name, or an argument's value.")]
Argument = Annotated[
    str | None, _about("NAME=VALUE, several of those, or a value. The server must allow payloads.")
]
About = Annotated[str | None, _about("An object among the arguments, such as shop.Order:17.")]
Cursor = Annotated[str | None, _about("The search.cursor of an answer, to look further back.")]
Queue = Annotated[str | None, _about("The queue's name.")]
Task = Annotated[str | None, _about("The task's path, or the end of it.")]
Label = Annotated[str | None, _about("KEY or KEY=VALUE.")]
Key = Annotated[str | None, _about("A unique, concurrency, rate, order or fair key.")]
Batch = Annotated[int | str | None, _about("The id of a batch, for its members.")]
Error = Annotated[str | None, _about("The exception's class.")]
Since = Annotated[str | None, _about(f"Enqueued since: {_TIME}.")]
Until = Annotated[str | None, _about(f"Enqueued before: {_TIME}.")]
PartOfKey = Annotated[str | None, _about("Part of a key.")]

TOOLS: list[Callable[..., Shape]] = []


def tool(function: Callable[..., Shape]) -> Callable[..., Shape]:
    """The server passes the snapshot, and has the last word on `include_payloads`.

    The tool's name also gives it a path in the JSON API: see `api/paths.py`.
    """
    TOOLS.append(function)
    return function


@tool
def get_health(snapshot: Snapshot) -> Shape:
    """Start here. The verdict (ok, degraded or stalled), its reasons, and jobs by state."""
    return health_shapes.status(snapshot)


@tool
def list_alerts(snapshot: Snapshot) -> Shape:
    """The alerts that are open or lately over, and whether each destination is being reached."""
    return alert_reads.shape(snapshot)


@tool
def list_queues(snapshot: Snapshot, page: Page = 1, limit: Limit = PAGE_SIZE) -> Shape:
    """Queues, the worst first: depth, oldest wait, pace, workers, and any pause."""
    return queue_shapes.queue_page(snapshot, Paging.read(page, limit))


@tool
def list_fair_keys(
    snapshot: Snapshot,
    queue: Annotated[str, _about("The queue's name.")] = "default",
    search: PartOfKey = None,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
) -> Shape:
    """The tenants that share a queue: backlog, oldest wait, weight, recent share and any pause."""
    return fair_key_list.shape(snapshot, queue, search, Paging.read(page, limit))


@tool
def list_jobs(
    snapshot: Snapshot,
    state: Annotated[str, _one_of(*job_shapes.STATES)] = "all",
    search: Search = None,
    arg: Argument = None,
    about: About = None,
    cursor: Cursor = None,
    queue: Queue = None,
    task: Task = None,
    label: Label = None,
    key: Key = None,
    batch: Batch = None,
    since: Since = None,
    until: Until = None,
    deliveries: Annotated[bool, _about("Take in the jobs that deliver events.")] = False,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
    include_payloads: Payloads = False,
) -> Shape:
    """Jobs that match every filter given, each with the reason for its state.

    A search whose answer has search.cursor has not looked everywhere: call again with that cursor.
    """
    given = {"search": search, "queue": queue, "task": task, "label": label, "key": key}
    given |= {"arg": arg, "about": about, "cursor": cursor}
    more = {"batch": batch, "since": since, "until": until, "deliveries": deliveries}
    paging = Paging.read(page, limit)
    return job_shapes.page(snapshot, state, given | more, paging, with_payloads=include_payloads)


@tool
def get_job(
    snapshot: Snapshot,
    id: Id,
    page: Page = 1,
    limit: Limit = 5,
    step: Annotated[
        int | None, _about("Give the steps around this one, and more of its result.")
    ] = None,
    include_payloads: Payloads = False,
) -> Shape:
    """One job in full: its latest steps, and a page of its failed attempts, the newest first."""
    return job_shapes.one(
        snapshot, id, Paging.read(page, limit), with_payloads=include_payloads, step=step
    )


@tool
def why(snapshot: Snapshot, id: Id) -> Shape:
    """Why a job is in its state, and what happens next."""
    return job_shapes.why(snapshot, id)


@tool
def list_dead_jobs(
    snapshot: Snapshot,
    grouped: Annotated[bool, _about("One row for each task, error and message.")] = False,
    search: Search = None,
    arg: Argument = None,
    about: About = None,
    cursor: Cursor = None,
    queue: Queue = None,
    task: Task = None,
    error: Error = None,
    message: Annotated[str | None, _about("Part of the error's message, or all of it.")] = None,
    problem: Annotated[str | None, _about("The `problem` of a grouped row.")] = None,
    label: Label = None,
    key: Key = None,
    batch: Batch = None,
    since: Since = None,
    until: Until = None,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
    include_payloads: Payloads = False,
) -> Shape:
    """The dead-letter queue: jobs that failed for good, the newest first."""
    given = {"search": search, "queue": queue, "task": task, "label": label, "key": key}
    given |= {"arg": arg, "about": about, "cursor": cursor}
    more = {"batch": batch, "since": since, "until": until, "error": error}
    more |= {"message": message, "problem": problem}
    paging = Paging.read(page, limit)
    if grouped:
        return job_shapes.problems(snapshot, given | more, paging, with_payloads=include_payloads)
    return job_shapes.page(snapshot, "dead", given | more, paging, with_payloads=include_payloads)


@tool
def list_tasks(
    snapshot: Snapshot,
    period: Annotated[str, _one_of(*statistics_reads.WINDOWS)] = "24h",
    search: Annotated[str | None, _about("Part of a task's path.")] = None,
    sort: Annotated[str, _one_of(*ORDERS)] = "attempts",
    reverse: Annotated[bool, _about("Sort the other way.")] = False,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
) -> Shape:
    """Every task: its options, attempts, failure rate, run times, and any release that broke it."""
    paging = Paging.read(page, limit)
    return task_shapes.page(
        snapshot, paging, period=period, search=search, sort=sort, reverse=reverse
    )


@tool
def get_task(
    snapshot: Snapshot,
    task: Annotated[str, _about("The task's path, or the end of it.")],
    period: Annotated[str, _one_of(*statistics_reads.WINDOWS)] = "24h",
    include_payloads: Payloads = False,
) -> Shape:
    """One task: its figures over time, each revision beside the one before, and its errors."""
    return task_shapes.one(snapshot, task, period, with_payloads=include_payloads)


@tool
def list_processes(snapshot: Snapshot, page: Page = 1, limit: Limit = PAGE_SIZE) -> Shape:
    """Supervisors, workers and schedulers on every host, and how each is doing."""
    return process_shapes.process_page(snapshot, Paging.read(page, limit))


@tool
def list_locks(
    snapshot: Snapshot,
    kind: Annotated[str, _one_of(*limit_shapes.LOCK_KINDS)] = "limits",
    search: PartOfKey = None,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
) -> Shape:
    """What blocks jobs: concurrency, rate and order keys (limits), unique keys, or paused tasks."""
    return limit_shapes.lock_page(snapshot, kind, search, Paging.read(page, limit))


@tool
def list_events(
    snapshot: Snapshot,
    search: Annotated[str | None, _about("An id, part of a topic, or a pattern: orders.*")] = None,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
) -> Shape:
    """Published events, the newest first, with the states of their deliveries."""
    return event_shapes.page(snapshot, search, Paging.read(page, limit))


@tool
def get_event(
    snapshot: Snapshot,
    id: Annotated[str, _about("Its id.")],
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
    include_payloads: Payloads = False,
) -> Shape:
    """One event, with a page of what happened at each subscriber, and of the jobs that it woke."""
    return event_shapes.one(snapshot, id, Paging.read(page, limit), with_payloads=include_payloads)


@tool
def list_subscribers(snapshot: Snapshot, page: Page = 1, limit: Limit = PAGE_SIZE) -> Shape:
    """Subscribers: their patterns, their backlogs, and whether anything will run them."""
    return event_shapes.subscriber_page(snapshot, Paging.read(page, limit))


@tool
def list_batches(
    snapshot: Snapshot,
    state: Annotated[str, _one_of(*batch_shapes.STATES)] = "all",
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
) -> Shape:
    """Batches of jobs with their progress, the newest first."""
    return batch_shapes.page(snapshot, state, Paging.read(page, limit))


@tool
def get_batch(snapshot: Snapshot, id: Id) -> Shape:
    """One batch: what it waits for, its callbacks and its first inner batches."""
    return batch_shapes.one(snapshot, id)


@tool
def list_deploy_tasks(
    snapshot: Snapshot, page: Page = 1, limit: Limit = PAGE_SIZE, include_payloads: Payloads = False
) -> Shape:
    """The live revisions, and what each deploy task has done or waits for."""
    return entry_shapes.deploy_page(
        snapshot, Paging.read(page, limit), with_payloads=include_payloads
    )


@tool
def list_recurring_tasks(
    snapshot: Snapshot,
    search: PartOfKey = None,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
    include_payloads: Payloads = False,
) -> Shape:
    """Recurring tasks: their schedules, their next ticks and their last runs."""
    paging = Paging.read(page, limit)
    return entry_shapes.recurring_page(snapshot, search, paging, with_payloads=include_payloads)


@tool
def list_runs(
    snapshot: Snapshot,
    kind: Annotated[str, _one_of(*entry_shapes.KINDS)],
    key: Annotated[str | None, _about("Only the runs of this entry.")] = None,
    page: Page = 1,
    limit: Limit = PAGE_SIZE,
) -> Shape:
    """Runs of deploy or recurring tasks, the newest first."""
    return entry_shapes.run_page(snapshot, kind, key, Paging.read(page, limit))


@tool
def get_statistics(
    snapshot: Snapshot, period: Annotated[str, _one_of(*statistics_reads.WINDOWS)] = "1h"
) -> Shape:
    """Outcomes over time, run and wait percentiles, and the slowest and most failing tasks."""
    return health_shapes.figures(snapshot, period)


@tool
def list_activity(snapshot: Snapshot, page: Page = 1, limit: Limit = PAGE_SIZE) -> Shape:
    """What operators did, the newest first."""
    return health_shapes.activity(snapshot, Paging.read(page, limit))
