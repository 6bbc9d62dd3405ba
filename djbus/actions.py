"""Everything that an operator can do, each declared once.

The dashboard, the command line, the public API and Activity take an action's name, states and
words from here. The write itself is in `operations`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from djbus.conf.language import gettext, ngettext, pgettext_lazy
from djbus.conf.language import gettext_lazy as _

if TYPE_CHECKING:
    from django.utils.functional import _StrOrPromise

# A sentence with `%(name)s` places, a function from a count to one, or several to choose from.
Wording: TypeAlias = "_StrOrPromise | Callable[[int], str] | tuple[_StrOrPromise, ...]"

_WAITING = ("ready", "scheduled", "retrying", "blocked")

# By name, in the order of this file, which is also the order of a job's buttons.
ALL: dict[str, "Action"] = {}


def pattern(wording: Wording, parts: Mapping[str, object], count: int = 1) -> str:
    """The translated sentence. Of several, it is the first whose places `parts` can all fill."""
    if not isinstance(wording, tuple):
        return wording(count) if callable(wording) else str(wording)
    *specific, general = map(str, wording)
    filled = (one for one in specific if all(map(parts.get, re.findall(r"%\((\w+)\)", one))))
    return next(filled, general)


@dataclass(frozen=True, eq=False)
class Action:
    # Stored in each row of Activity, so it never changes.
    name: str
    # On its button.
    label: object
    # What was done, for the operator and under Activity. The row's facts fill its places.
    report: Wording
    _: KW_ONLY
    # What the operator is asked first, and the button that agrees, if `label` will not do.
    question: Wording = ""
    consequence: Wording = ""
    agree: Wording = ""
    # What the operator is told if there was nothing to do.
    refusal: Wording = ""
    # It cannot be undone, so its button is red and it asks even about one job.
    destructive: bool = False
    needs_payloads: bool = False
    # The last part of the dashboard's address for it, if that is not `name`.
    path: str = ""

    def __post_init__(self) -> None:
        # A second record of the same name only words the first one differently.
        ALL.setdefault(self.name, self)


@dataclass(frozen=True, eq=False, kw_only=True)
class JobAction(Action):
    """An action on any number of jobs. In its report, `%(jobs)s` says which."""

    states: tuple[str, ...]
    # Why a job in another state is refused, for the API and the command line.
    rule: str = ""
    # The outcome that it gives its jobs, if it ends them.
    ends_as: str = ""
    # Lists of jobs have a button for it wherever its states are.
    in_lists: bool = True
    one_at_a_time: bool = False
    for_deliveries: bool = True
    # It can pass over a job in the right state, such as one whose unique key is taken.
    may_pass_over: bool = False


# Jobs

RUN_NOW = JobAction(
    "run_now",
    _("Run now"),
    _("Put %(jobs)s first in line."),
    question=lambda n: ngettext("Run %(n)s job now?", "Run %(n)s jobs now?", n),
    consequence=_("They skip their delay, and go first among the jobs of their priority."),
    states=("ready", "scheduled", "retrying"),
    rule="only a ready, scheduled or retrying job can be run now",
)
CANCEL = JobAction(
    "cancel",
    _("Cancel"),
    _("Cancelled %(jobs)s."),
    question=lambda n: ngettext("Cancel %(n)s waiting job?", "Cancel %(n)s waiting jobs?", n),
    consequence=_("A cancelled job never runs. It stays on record, under Finished."),
    agree=lambda n: gettext("Cancel the jobs") if n > 1 else gettext("Cancel the job"),
    destructive=True,
    states=_WAITING,
    rule="only a waiting or running job can be cancelled",
    ends_as="cancelled",
)
STOP = replace(
    CANCEL,
    name="stop",
    report=_("Asked %(jobs)s to stop."),
    question=lambda n: ngettext("Cancel %(n)s running job?", "Cancel %(n)s running jobs?", n),
    consequence=_(
        "Each is told, and is interrupted if it does not stop. It is not retried, and what it "
        "has done so far stays done."
    ),
    states=("running",),
)
ENQUEUE_AGAIN = JobAction(
    "enqueue_again",
    _("Enqueue again"),
    _("Enqueued again, as %(jobs)s."),
    question=lambda n: ngettext(
        "Enqueue %(n)s finished job again?", "Enqueue %(n)s finished jobs again?", n
    ),
    consequence=_("Each gets a new job with the same task and arguments."),
    states=("succeeded", "cancelled", "discarded", "expired"),
    for_deliveries=False,
    may_pass_over=True,
)
REDRIVE = JobAction(
    "redrive",
    _("Redrive"),
    _("Redrove %(jobs)s."),
    question=lambda n: ngettext("Redrive %(n)s dead job?", "Redrive %(n)s dead jobs?", n),
    consequence=_("Each runs again under its own id, with all its attempts."),
    states=("dead",),
    rule="only a dead job can be redriven",
    may_pass_over=True,
)
EDIT = JobAction(
    "edit",
    _("Edit and redrive"),
    _("Edited the arguments of %(jobs)s, and redrove it."),
    question=lambda n: ngettext(
        "Edit and redrive %(n)s dead job", "Edit and redrive %(n)s dead jobs", n
    ),
    consequence=_("It runs again with these arguments. The old ones are not kept."),
    needs_payloads=True,
    states=("dead",),
    one_at_a_time=True,
    for_deliveries=False,
)
DISCARD = JobAction(
    "discard",
    _("Discard"),
    _("Discarded %(jobs)s."),
    question=lambda n: ngettext("Discard %(n)s dead job?", "Discard %(n)s dead jobs?", n),
    consequence=_("A discarded job cannot be redriven. It stays on record, under Finished."),
    destructive=True,
    states=("dead",),
    rule="only a dead job can be discarded",
    ends_as="discarded",
)
PURGE = JobAction(
    "purge",
    _("Purge"),
    _("Purged %(jobs)s."),
    question=lambda n: ngettext("Purge %(n)s waiting job?", "Purge %(n)s waiting jobs?", n),
    consequence=_("Waiting jobs are discarded, whatever they wait for. Running jobs go on."),
    destructive=True,
    states=_WAITING,
    ends_as="discarded",
    in_lists=False,
)

# Jobs with steps

# This is how `RUN_NOW` is worded for a job that sleeps.
WAKE = Action(
    RUN_NOW.name,
    _("Wake"),
    _("Woke %(jobs)s."),
    question=_("Wake job %(job)s?"),
    consequence=_(
        "It skips the rest of this sleep, and goes on now. Later sleeps stay as they are."
    ),
)
PUBLISH = Action(
    "publish",
    _("Publish event"),
    (
        _("Published the event %(event)s on %(topic)s, for job %(job)s."),
        _("Published the event %(event)s on %(topic)s."),
    ),
    question=(_("Publish the event that job %(job)s waits for?"), _("Publish an event?")),
    consequence=_("It is a real event, and cannot be taken back."),
    agree=_("Publish"),
    refusal=_("Nothing was done: job %(job)s does not wait for an event any more."),
    # A topic may be made from arguments, and the list of events shows it once it is published.
    needs_payloads=True,
)
REDRIVE_FROM = Action(
    "redrive_from",
    _("Redrive from a step"),
    (
        _("Redrove job %(job)s from step %(step)s, %(step_name)s."),
        _("Redrove job %(job)s from step %(step)s."),
    ),
    question=_("Redrive job %(job)s from step %(step)s?"),
    consequence=lambda n: ngettext(
        "%(n)s step is forgotten, and runs again: %(steps)s. What it did is not undone.",
        "%(n)s steps are forgotten, and run again: %(steps)s. What they did is not undone.",
        n,
    ),
    agree=_("Redrive"),
    refusal=_("Nothing was done: job %(job)s has no such step."),
)
CHOOSE_STEP = replace(
    REDRIVE_FROM,
    question=_("Redrive job %(job)s from a step"),
    consequence=_("The chosen step and all later ones run again. Earlier ones keep their results."),
    agree=_("Continue"),
)
SKIP_ROW = Action(
    "skip_row",
    _("Skip the row"),
    (
        _("Skipped the row %(row)s of job %(job)s, and redrove it."),
        _("Skipped a row of job %(job)s, and redrove it."),
    ),
    question=_("Skip the row that job %(job)s died at?"),
    consequence=_("This job never handles %(row)s. It goes on from the next row."),
    agree=_("Skip and redrive"),
    refusal=_("Job %(job)s did not die at a row of a backfill, so there is none to skip."),
)

# Queues and tasks

PAUSE = Action(
    "pause",
    _("Pause"),
    (
        _("Paused the key %(key)s: %(reason)s"),
        _("Paused the key %(key)s."),
        _("Paused the task %(task)s: %(reason)s"),
        _("Paused the task %(task)s."),
        _("Paused the queue %(queue)s: %(reason)s"),
        _("Paused the queue %(queue)s."),
    ),
    question=(
        _("Pause the subscriber “%(name)s”?"),
        _("Pause the task “%(task)s”?"),
        _("Pause the queue “%(queue)s”?"),
        _("Pause the key “%(key)s”?"),
    ),
    consequence=(
        _("%(name)s still gets deliveries, and they wait. Other subscribers go on."),
        _("Running jobs of %(key)s finish, and its others wait, in every queue. Other keys go on."),
        _("Running jobs of %(task)s finish, and its others wait. Their queues go on."),
        _("Running jobs finish. No other starts, though new ones can be enqueued."),
    ),
)
RESUME = Action(
    "resume",
    _("Resume"),
    (
        _("Resumed the key %(key)s."),
        _("Resumed the task %(task)s."),
        _("Resumed the queue %(queue)s."),
    ),
    refusal=_("%(name)s was not paused."),
)
SET_WEIGHT = Action(
    "set_weight",
    _("Set weight"),
    (
        _("Set the weight of the key %(key)s to %(weight)s."),
        _("Put back the weight that the jobs of the key %(key)s have."),
    ),
    question=_("Change the weight of the key “%(key)s”?"),
    consequence=_(
        "Keys with ready jobs share the threads in proportion to their weights. This applies at "
        "once, to its backlog too, in every queue."
    ),
    refusal=_("No weight was set for %(key)s, so nothing changed."),
)
DELETE_QUEUE = Action(
    "delete_queue",
    _("Delete"),
    _("Deleted the queue %(queue)s."),
    question=_("Delete the queue “%(queue)s”?"),
    consequence=_("Any pause ends. It is listed only while a job or a worker group names it."),
    refusal=_("%(queue)s still has waiting or running jobs, so it was not deleted."),
    destructive=True,
    path="delete",
)

# Processes

_PROCESS_ENDED = _("That process has ended, or is ending.")
PROCESS_QUIET = Action(
    "process_quiet",
    pgettext_lazy("a button", "Quiet"),
    _("Made the process %(process)s quiet."),
    refusal=_PROCESS_ENDED,
)
PROCESS_UNQUIET = Action(
    "process_unquiet",
    _("Resume"),
    _("Let the process %(process)s claim again."),
    refusal=_PROCESS_ENDED,
)
PROCESS_STOP = Action(
    "process_stop",
    _("Stop"),
    _("Asked the process %(process)s to stop."),
    question=_("Stop the process with pid %(pid)s on %(host)s?"),
    refusal=_PROCESS_ENDED,
    destructive=True,
)
# It changes no job, so Activity has no row for it.
STACK = Action(
    "stack",
    _("Show where it is now"),
    _("Asked its worker. The stack appears here in a moment."),
    refusal=_("The job is not running any more."),
    needs_payloads=True,
)

# Limits

RELEASE = Action(
    "release",
    _("Release"),
    _("Released %(key)s from job %(job)s."),
    question=_("Release “%(key)s”?"),
    refusal=_("That job does not hold the key any more."),
    destructive=True,
)
PURGE_WAITERS = replace(
    PURGE,
    label=_("Discard waiting"),
    report=DISCARD.report,
    question=lambda n: ngettext(
        "Discard the %(n)s job that waits on “%(key)s”?",
        "Discard the %(n)s jobs that wait on “%(key)s”?",
        n,
    ),
    consequence=_(
        "A discarded job never runs. It stays on record, under Finished. Jobs that have this key "
        "but do not wait on it go on."
    ),
    agree=_("Discard"),
)

# Workflows

BATCH_CANCEL = Action(
    "batch_cancel",
    _("Cancel batch"),
    (_("Cancelled batch %(batch)s, “%(name)s”."), _("Cancelled batch %(batch)s.")),
    question=(_("Cancel batch %(id)s, “%(name)s”?"), _("Cancel batch %(id)s?")),
    consequence=lambda n: ngettext(
        "This cancels its %(n)s pending job.",
        "This cancels its %(n)s pending jobs, in inner batches too.",
        n,
    ),
    agree=_("Cancel the batch"),
    refusal=_("Nothing was done: no job of that batch waits or runs any more."),
    destructive=True,
)
CANCEL_GRAPH = replace(
    CANCEL,
    name="cancel_graph",
    label=_("Cancel whole graph"),
    question=lambda n: ngettext(
        "Cancel the %(n)s job of this graph that waits or runs?",
        "Cancel the %(n)s jobs of this graph that wait or run?",
        n,
    ),
    consequence=_(
        "This takes every job that is joined to job %(job)s by dependencies, in either direction, "
        "drawn or not. Waiting jobs never run, and running ones are told to stop. Finished and "
        "dead jobs stay as they are."
    ),
    agree=_("Cancel the graph"),
    refusal=_("Nothing was done: no job of that graph waits or runs any more."),
    path="cancel",
    states=(*_WAITING, "running"),
    rule="no job of its graph waits or runs",
    in_lists=False,
)

# Events

DELIVERY_EDIT = Action(
    "delivery_edit",
    _("Edit and retry"),
    _("Edited the payload of delivery %(job)s, and retried it."),
    question=_("Edit and retry delivery %(id)s"),
    consequence=_("It runs now, with all its attempts. Only this delivery gets the new payload."),
    agree=_("Retry"),
    needs_payloads=True,
)
DELIVERY_REROUTE = Action(
    "delivery_reroute",
    _("Reroute"),
    _("Rerouted delivery %(job)s to %(subscriber)s."),
    question=_("Reroute delivery %(id)s"),
    consequence=_(
        "The chosen subscriber handles it in place of %(name)s, whatever its patterns. "
        "One that got this event already will handle it twice."
    ),
    refusal=_("There is no other subscriber to take it."),
)
DELIVERY_HANDLE = Action(
    "delivery_handle",
    _("Mark handled"),
    _("Marked delivery %(job)s as handled."),
    question=_("Mark delivery %(id)s as handled?"),
    consequence=_("It ends as a success, though %(name)s does not run for it."),
)
DELIVERY_DISCARD = Action(
    "delivery_discard",
    _("Discard"),
    _("Discarded delivery %(job)s."),
    question=_("Discard delivery %(id)s?"),
    consequence=_("%(name)s never handles this %(topic)s. Other subscribers still do."),
    destructive=True,
)
REPLAY = Action(
    "replay",
    _("Replay"),
    _("Replayed the event %(event)s to %(subscriber)s, as job %(job)s."),
    question=_("Replay the event to %(name)s?"),
    consequence=_("Only this subscriber gets it, as a new event with a new id."),
)
RETIRE = Action(
    "retire",
    _("Retire"),
    _("Retired the subscriber %(subscriber)s."),
    question=_("Retire %(name)s?"),
    consequence=_(
        "It gets no new deliveries, until running code declares it again. Pending ones stay: "
        "discard or reroute them, or they die once no worker has been able to run them for an hour."
    ),
    destructive=True,
)

# Deploy and recurring entries

DEPLOY_RUN = Action(
    "deploy_run",
    _("Run now"),
    _("Ran the deploy task %(key)s now, as job %(job)s."),
    question=_("Run the deploy task “%(key)s” now?"),
    consequence=_(
        "It does not wait for the rollout or for other tasks, so old code may still be live. "
        "If the task has yet to fire for this deploy, it will still do so."
    ),
)
DEPLOY_ENABLE = Action(
    "deploy_enable",
    _("Enable"),
    _("Enabled the deploy task %(key)s."),
    refusal=_("%(key)s is already enabled."),
)
DEPLOY_DISABLE = Action(
    "deploy_disable",
    _("Disable"),
    _("Disabled the deploy task %(key)s."),
    refusal=_("%(key)s is already disabled."),
)
RECURRING_RUN = Action(
    "recurring_run",
    _("Run now"),
    _("Ran the recurring task %(key)s now, as job %(job)s."),
    question=_("Run the recurring task “%(key)s” now?"),
    consequence=_(
        "It makes one extra job, even if the last has not ended. The schedule stays as it is."
    ),
)
RECURRING_ENABLE = replace(
    DEPLOY_ENABLE, name="recurring_enable", report=_("Enabled the recurring task %(key)s.")
)
RECURRING_DISABLE = replace(
    DEPLOY_DISABLE, name="recurring_disable", report=_("Disabled the recurring task %(key)s.")
)
DEPLOY_RETIRE = Action(
    "deploy_retire",
    RETIRE.label,
    _("Retired the deploy task %(key)s."),
    question=_("Retire %(key)s?"),
    consequence=_("It is removed, until running code declares it again."),
    destructive=True,
)
RECURRING_RETIRE = replace(
    DEPLOY_RETIRE,
    name="recurring_retire",
    report=_("Retired the recurring task %(key)s."),
    consequence=_("It is removed with its history, until running code declares it again."),
)

ON_JOBS = {name: action for name, action in ALL.items() if isinstance(action, JobAction)}
