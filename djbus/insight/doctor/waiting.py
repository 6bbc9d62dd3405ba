"""Waiting jobs that cannot run: no worker serves their queue, or their task is gone.

Unlike the rest of `insight`, this imports the project's task code, as a worker would.
"""

from collections.abc import Iterator
from typing import Literal

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.conf.patterns import QueuePatterns
from djbus.exceptions import UnknownTask
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name, QueueName, number, say
from djbus.insight.doctor.findings import Finding, snapshot_with_timeouts
from djbus.insight.processes import fleet
from djbus.tasks import registry

MOST_READ = 1_000_000
MOST_NAMED = 10
_COUNTS = """
    SELECT {column}, count(*)
    FROM (SELECT j.{column} FROM djbus_job j WHERE j.state <> 'running' LIMIT %s) waiting
    GROUP BY 1 ORDER BY 2 DESC, 1
"""


def queues() -> Iterator[Finding]:
    """Name the queues that have jobs or tasks, and no worker."""
    with snapshot_with_timeouts() as snapshot:
        counts, members = _count_by(snapshot, "queue"), fleet.read(snapshot)
    workers = [one for one in members.workers if one.status != "silent"]
    groups = [QueuePatterns(group.queues) for group in conf.current().workers]
    start = say(_("Start %(command)s."), command=Name("manage.py runbus"))
    add = say(_("Add it to a group in %(key)s, and restart runbus."), key=Name('DJBUS["WORKERS"]'))
    registry.discover()
    declared = {task.queue_name: task.module_path for task in registry.declared()}

    found = []
    for queue in {**counts, **declared}:
        if any(worker.patterns.match(queue) for worker in workers):
            continue
        has_group = any(group.match(queue) for group in groups)
        if jobs := counts.get(queue):
            pattern = ngettext(
                "%(n)s job waits in %(queue)s, which no live worker serves.",
                "%(n)s jobs wait in %(queue)s, which no live worker serves.",
                jobs,
            )
            phrase = say(pattern, n=number(jobs), queue=QueueName(queue))
            found.append(Finding("problem", "no_worker", phrase, start if has_group else add))
        elif not has_group:
            pattern = _("%(task)s goes to %(queue)s, which no worker group serves.")
            phrase = say(pattern, task=Name(declared[queue]), queue=QueueName(queue))
            found.append(Finding("warning", "no_group", phrase, add))

    if not workers:
        yield Finding("note", "nothing_running", say(_("No worker is running.")), start)
    elif not found:
        yield Finding("ok", "queues", say(_("Every queue with waiting jobs has a worker.")))
    yield from _abridged(found, counts)


def tasks() -> Iterator[Finding]:
    """Name the tasks of waiting jobs that this code lacks."""
    with snapshot_with_timeouts() as snapshot:
        counts = _count_by(snapshot, "task")
    registry.discover()
    remedy = say(
        _("Restore the task, list its old path in the new one's %(option)s, or cancel the jobs."),
        option=Name("aliases"),
    )
    found = []
    for path, jobs in counts.items():
        try:
            registry.resolve(path)
        except UnknownTask as error:
            pattern = ngettext(
                "%(n)s job waits for a task that is gone: %(cause)s",
                "%(n)s jobs wait for a task that is gone: %(cause)s",
                jobs,
            )
            phrase = say(pattern, n=number(jobs), cause=str(error))
            found.append(Finding("problem", "unknown_task", phrase, remedy))
    if not found:
        yield Finding("ok", "tasks", say(_("This code has the task of every waiting job.")))
    yield from _abridged(found, counts)


def _count_by(snapshot: Snapshot, column: Literal["queue", "task"]) -> dict[str, int]:
    with snapshot.planner_free():
        return dict(snapshot.rows(_COUNTS.format(column=column), [MOST_READ]))


def _abridged(findings: list[Finding], counts: dict[str, int]) -> list[Finding]:
    """Keep the first few findings, and say how much was left out or not read."""
    shown = findings[:MOST_NAMED]
    if others := len(findings) - len(shown):
        shown.append(Finding("note", "more", say(_("And %(n)s more."), n=number(others))))
    if sum(counts.values()) >= MOST_READ:
        phrase = say(_("Only %(n)s of the waiting jobs were read."), n=number(MOST_READ))
        shown.append(Finding("note", "partly_read", phrase))
    return shown
