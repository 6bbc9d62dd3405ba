"""The actions on the keys of limits."""

from dataclasses import replace

from djbus.actions.jobs import DISCARD, PURGE
from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _
from djbus.conf.language import ngettext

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
