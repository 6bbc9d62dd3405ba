"""Waiting jobs whose task this code lacks. It imports task code, as a worker would."""

from collections.abc import Iterator

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.exceptions import UnknownTask
from djbus.insight.base.wording import Name, number, say
from djbus.insight.doctor import waiting
from djbus.insight.doctor.findings import Finding, looking
from djbus.tasks import registry


def examine() -> Iterator[Finding]:
    with looking() as snapshot:
        counts = waiting.by(snapshot, "task")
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
    yield from waiting.abridged(found, counts)
