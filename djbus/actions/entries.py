"""The actions on deploy and recurring entries."""

from dataclasses import replace

from djbus.actions.events import RETIRE
from djbus.actions.record import Action
from djbus.conf.language import gettext_lazy as _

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
