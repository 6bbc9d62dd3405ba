"""The record of what operators did."""

from typing import TYPE_CHECKING, Any

from django.db.models.functions import Now

from djbus.actions import Action
from djbus.operations import presses
from djbus.tasks.serialization import activity_keys, redaction
from djbus.tasks.serialization.errors import storable

if TYPE_CHECKING:
    from djbus.models import Activity


def record(action: Action, by: str, **facts: Any) -> "Activity":
    """Add a row to Activity. The facts fill the places of the action's report.

    The caller takes its job's secrets out of any key or label, while it can still read them.
    It calls this in the transaction that does the work, so that a repeated press is undone.
    """
    facts = activity_keys.replaced(facts, redaction.without_digest)
    if activity_keys.has_any(facts):
        facts[activity_keys.SCRUBBED] = True
    return presses.store(facts, at=Now(), by=storable(by, 200), action=action.name)
