"""Starting a task by hand, and the schedules that staff make."""

from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _

START = Action(
    "start",
    _("Start"),
    (
        _("Asked for %(task)s, but job %(twin)s holds its unique key, so no job was added."),
        _("Started %(task)s as job %(job)s."),
        _("Started %(task)s."),
    ),
    question=_("Start %(task)s"),
    consequence=_("It makes one job, on the queue %(queue)s."),
)
SCHEDULE = Action(
    "schedule",
    _("Add schedule"),
    _("Scheduled %(task)s as %(key)s."),
    question=(_("Schedule %(task)s"), _("Add a schedule")),
    consequence=(
        _("It makes a job at each tick, on the queue %(queue)s."),
        _("Only a task with manual=True can be scheduled here."),
    ),
)
SCHEDULE_EDIT = Action(
    "schedule_edit",
    _("Edit"),
    _("Changed the schedule %(key)s of %(task)s."),
    question=_("Edit the schedule “%(key)s”"),
    consequence=_("It runs %(task)s. After a change it starts from now."),
    refusal=_("Nothing was changed in %(key)s."),
)
SCHEDULE_DELETE = Action(
    "schedule_delete",
    _("Delete"),
    _("Deleted the schedule %(key)s of %(task)s."),
    question=_("Delete the schedule “%(key)s”?"),
    consequence=_("It is removed with its history. The jobs that it has made go on."),
    destructive=True,
)
