"""The actions on queues, tasks and fair keys."""

from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _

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
