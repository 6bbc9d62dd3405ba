"""The actions on jobs."""

from dataclasses import replace

from djbus.actions.record import JobAction
from djbus.conf.language import gettext, ngettext
from djbus.conf.language import gettext_lazy as _

WAITING = ("ready", "scheduled", "retrying", "blocked")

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
    states=WAITING,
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
    needs_plain_job=True,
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
    consequence=_(
        "It runs again with these arguments. A hidden value that you leave in its place is kept."
    ),
    needs_payloads=True,
    states=("dead",),
    one_at_a_time=True,
    needs_plain_job=True,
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
    states=WAITING,
    ends_as="discarded",
    in_lists=False,
)
