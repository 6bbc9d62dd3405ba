"""The actions on events, deliveries and subscribers."""

from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _

DELIVERY_EDIT = Action(
    "delivery_edit",
    _("Edit and retry"),
    _("Edited the payload of delivery %(job)s, and retried it."),
    question=_("Edit and retry delivery %(id)s"),
    consequence=_(
        "It is ready again, with all its attempts. Only this delivery gets the new payload. "
        "A hidden value that you leave in its place is kept."
    ),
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
