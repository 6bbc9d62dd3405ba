"""The actions on batches and graphs."""

from dataclasses import replace

from djbus.actions.jobs import CANCEL, WAITING
from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _
from djbus.conf.language import ngettext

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
    states=(*WAITING, "running"),
    rule="no job of its graph waits or runs",
    in_lists=False,
)
