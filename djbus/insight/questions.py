"""What an operator is asked before an action."""

from typing import NamedTuple

from djbus import actions
from djbus.actions import Action, JobAction, Wording
from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import JobId, Name, Phrase, listed, number, say
from djbus.insight.jobs import reads
from djbus.insight.jobs.selections import Selection
from djbus.insight.limits import holders
from djbus.insight.limits.locks import is_held_by
from djbus.insight.processes import fleet
from djbus.insight.queues import fair_keys
from djbus.insight.queues import reads as queues
from djbus.insight.queues.pauses import Pause
from djbus.insight.workflows.batches import BatchView
from djbus.limits import names


class Question(NamedTuple):
    title: str
    consequence: Phrase
    # The label of the button that agrees.
    verb: object
    destructive: bool

    def __str__(self) -> str:
        return f"{self.title} {self.consequence}"

    def preceded_by(self, sentence: Phrase) -> "Question":
        return self._replace(consequence=sentence + self.consequence)

    def followed_by(self, sentence: Phrase) -> "Question":
        return self._replace(consequence=self.consequence + sentence)


def phrase(wording: Wording, count: int = 1, /, **parts: object) -> Phrase:
    """One of an action's sentences, with its places filled. The count fills `%(n)s`."""
    return say(actions.pattern(wording, parts, count), n=number(count), **parts)


def before(action: Action, count: int = 1, /, **parts: object) -> Question:
    """The question as the action's record words it."""
    title = str(phrase(action.question, count, **parts))
    verb = phrase(action.agree, count) if action.agree else action.label
    return Question(title, phrase(action.consequence, count, **parts), verb, action.destructive)


def before_jobs(snapshot: Snapshot, action: JobAction, chosen: Selection, count: int) -> Question:
    question = before(action, count)
    if action.ends_as and chosen.has_steps(snapshot):
        if action is actions.CANCEL:
            halts = _("A cancelled job goes no further. It stays on record, under Finished.")
            question = question._replace(consequence=say(halts))
        question = question.followed_by(say(_("Finished steps stay done; nothing is undone.")))
    if chosen.scope:
        question = question.preceded_by(say(_("All that match %(scope)s."), scope=chosen.scope))
    if action.ends_as and chosen.is_waited_for(snapshot):
        warning = _("Any job that waits for one of these is cancelled too.")
        question = question.followed_by(say(warning))
    if action.ends_as and chosen.has_children(snapshot):
        warning = _("Child jobs that wait or run are cancelled with their parent.")
        question = question.followed_by(say(warning) + say(_("Dead ones are discarded.")))
    return question


def before_release(name: str, holder_id: int) -> Question | None:
    """None if that job does not hold the key."""
    with reading() as snapshot:
        if not is_held_by(snapshot, name, holder_id):
            return None
        [job], members = reads.load(snapshot, [holder_id], whole=True), fleet.read(snapshot)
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
        "unique": _("A duplicate can then be enqueued, and run beside it."),
        "concurrency": _("Another job takes its slot, so more than the limit may run."),
        "order": _("The next job on the key starts, out of order."),
    }[names.split(name)[0]]
    consequence = say(holder, job=JobId(job.id), host=worker and worker.host) + say(effect)
    shown = job.scrub.in_key(names.split(name)[1])
    return before(actions.RELEASE, key=shown)._replace(consequence=consequence)


def before_cancelling(batch: BatchView) -> Question:
    effect = say(
        _("Waiting jobs never run, running ones are told to stop, and the batch takes no more.")
    )
    unfired = batch.callback_tasks.keys() - batch.fired.keys()
    if owed := [Name(kind) for kind in ("on_failure", "on_finish") if kind in unfired]:
        effect += say(_("Still to fire: %(callbacks)s."), callbacks=listed(owed))
    question = before(actions.BATCH_CANCEL, batch.pending, id=batch.id, name=batch.name)
    return question.followed_by(effect)


def before_stopping(member: fleet.Member) -> Question:
    if member.role == "supervisor":
        effect = _("This whole runbus drains and exits. Only its host can start it again.")
    else:
        effect = _("Its jobs get the drain time to finish. A new worker takes its place.")
    question = before(actions.PROCESS_STOP, pid=member.pid, host=member.host)
    return question._replace(consequence=say(effect))


def standing_pause(snapshot: Snapshot, kind: str, name: str) -> Pause | None:
    """The pause of a queue, a task or a fair key that a new one would replace."""
    if kind == "queue":
        pause = queues.named(snapshot, name).pause
    else:
        pause = (holders.paused_tasks if kind == "task" else fair_keys.paused)(snapshot).get(name)
    return None if pause is None or pause.failures else pause


def replacing(pause: Pause, snapshot: Snapshot, kind: str) -> Phrase:
    warning = _("It is paused already. A new pause replaces this one, with its reason and its end:")
    return say(warning) + pause.sentence(snapshot.now, kind)
