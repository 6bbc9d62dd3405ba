"""What an operator is asked before an action: a title, and the consequence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import gettext_lazy, ngettext
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import JobId, Name, Phrase, listed, number, say
from djbus.insight.jobs import reads
from djbus.insight.jobs.reads import FINISHED, WAITING
from djbus.insight.jobs.selections import Selection
from djbus.insight.limits.locks import is_held_by
from djbus.insight.processes import fleet
from djbus.insight.workflows.batches import BatchView
from djbus.limits import names


class Action(NamedTuple):
    label: object
    states: Sequence[str]
    question: Callable[[int], str]
    consequence: object
    ends_them: bool = False

    def ask(self, snapshot: Snapshot, selection: Selection, count: int) -> tuple[str, Phrase]:
        consequence = say("%(what)s", what=self.consequence)
        if scope := selection.scope:
            consequence = say(_("All that match %(scope)s."), scope=scope) + consequence
        if self.ends_them and selection.is_waited_for(snapshot):
            consequence += say(_("Any job that waits for one of these is cancelled too."))
        return self.question(count) % {"n": number(count)}, consequence


ACTIONS = {
    "run_now": Action(
        gettext_lazy("Run now"),
        ("ready", "scheduled", "retrying"),
        lambda n: ngettext("Run %(n)s job now?", "Run %(n)s jobs now?", n),
        gettext_lazy("They skip their delay, and go first among the jobs of their priority."),
    ),
    "cancel": Action(
        gettext_lazy("Cancel"),
        WAITING,
        lambda n: ngettext("Cancel %(n)s waiting job?", "Cancel %(n)s waiting jobs?", n),
        gettext_lazy("A cancelled job never runs. It stays on record, under Finished."),
        ends_them=True,
    ),
    "stop": Action(
        gettext_lazy("Cancel"),
        ("running",),
        lambda n: ngettext("Cancel %(n)s running job?", "Cancel %(n)s running jobs?", n),
        gettext_lazy(
            "Each is told, and is interrupted if it does not stop. It is not retried, and what it "
            "has done so far stays done."
        ),
        ends_them=True,
    ),
    "enqueue_again": Action(
        gettext_lazy("Enqueue again"),
        FINISHED,
        lambda n: ngettext(
            "Enqueue %(n)s finished job again?", "Enqueue %(n)s finished jobs again?", n
        ),
        gettext_lazy("Each gets a new job with the same task and arguments."),
    ),
    "redrive": Action(
        gettext_lazy("Redrive"),
        ("dead",),
        lambda n: ngettext("Redrive %(n)s dead job?", "Redrive %(n)s dead jobs?", n),
        gettext_lazy("Each runs again under its own id, with all its attempts."),
    ),
    "edit": Action(
        gettext_lazy("Edit and redrive"),
        ("dead",),
        lambda n: ngettext(
            "Edit and redrive %(n)s dead job", "Edit and redrive %(n)s dead jobs", n
        ),
        gettext_lazy("It runs again with these arguments. The old ones are not kept."),
    ),
    "discard": Action(
        gettext_lazy("Discard"),
        ("dead",),
        lambda n: ngettext("Discard %(n)s dead job?", "Discard %(n)s dead jobs?", n),
        gettext_lazy("A discarded job cannot be redriven. It stays on record, under Finished."),
        ends_them=True,
    ),
    "purge": Action(
        gettext_lazy("Purge"),
        WAITING,
        lambda n: ngettext("Purge %(n)s waiting job?", "Purge %(n)s waiting jobs?", n),
        gettext_lazy("Waiting jobs are discarded, whatever they wait for. Running jobs go on."),
        ends_them=True,
    ),
}


def before_release(name: str, holder_id: int) -> tuple[str, Phrase] | None:
    """None if that job does not hold the key."""
    with reading() as snapshot:
        if not is_held_by(snapshot, name, holder_id):
            return None
        [job], members = reads.load(snapshot, [holder_id]), fleet.read(snapshot)
    worker = members.by_id.get(job.process or "")
    if job.state == "dead":
        holder = _("Job %(job)s is dead, and stays so.")
    elif job.state != "running":
        holder = _("Warning: job %(job)s is alive. It is waiting, and will still run.")
    elif worker and worker.status != "silent":
        holder = _("Warning: job %(job)s is alive. It is running on %(host)s, and goes on.")
    else:
        holder = _("The worker of job %(job)s has stopped answering; a rescue would free the key.")
    effect = {
        "unique": _("A twin can then be enqueued, and run beside it."),
        "concurrency": _("Another job takes its slot, so more than the limit may run."),
        "order": _("The next job on the key starts, out of order."),
    }[names.split(name)[0]]
    title = _("Release “%(key)s”?") % {"key": names.split(name)[1]}
    return title, say(holder, job=JobId(job.id), host=worker and worker.host) + say(effect)


def before_cancelling(batch: BatchView) -> tuple[str, Phrase]:
    pending = ngettext(
        "This cancels its %(n)s pending job.",
        "This cancels its %(n)s pending jobs, in inner batches too.",
        batch.pending,
    )
    effect = _(
        "Waiting jobs never run, running ones are told to stop, and the batch takes no more."
    )
    pattern = _("Cancel batch %(id)s, “%(name)s”?") if batch.name else _("Cancel batch %(id)s?")
    title = pattern % {"id": batch.id, "name": batch.name}
    consequence = say(pending, n=number(batch.pending)) + say(effect)
    unfired = batch.callback_tasks.keys() - batch.fired.keys()
    if owed := [Name(kind) for kind in ("on_failure", "on_finish") if kind in unfired]:
        consequence += say(_("Still to fire: %(callbacks)s."), callbacks=listed(owed))
    return title, consequence


def before_stopping(member: fleet.Member) -> tuple[str, Phrase]:
    title = _("Stop the process with pid %(pid)s on %(host)s?") % vars(member)
    if member.role == "supervisor":
        what = _("This whole runbus drains and exits. Only its host can start it again.")
    else:
        what = _("Its jobs get the drain time to finish. A new worker takes its place.")
    return title, say(what)
