"""The actions on jobs with steps."""

from dataclasses import replace

from djbus.actions.jobs import RUN_NOW
from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _
from djbus.conf.language import ngettext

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
