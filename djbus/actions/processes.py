"""The actions on processes."""

from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _
from djbus.conf.language import pgettext_lazy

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
    (
        _(
            "Took back the order to %(process)s, but it stays quiet until its supervisor "
            "%(supervisor)s is resumed."
        ),
        _("Let the process %(process)s claim again."),
    ),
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
