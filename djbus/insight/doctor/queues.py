"""Queues that have jobs or tasks, and no worker."""

from collections.abc import Iterator

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.conf.patterns import QueuePatterns
from djbus.insight.base.wording import Name, QueueName, number, say
from djbus.insight.doctor import waiting
from djbus.insight.doctor.findings import Finding, looking
from djbus.insight.processes import fleet
from djbus.tasks import registry


def examine() -> Iterator[Finding]:
    with looking() as snapshot:
        counts, members = waiting.by(snapshot, "queue"), fleet.read(snapshot)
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
    yield from waiting.abridged(found, counts)
