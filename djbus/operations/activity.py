"""The record of what operators did."""

from typing import TYPE_CHECKING, Any

from django.db.models.functions import Now

from djbus.actions import Action
from djbus.tasks.serialization.errors import storable

if TYPE_CHECKING:
    from djbus.models import Activity


def record(action: Action, by: str, **facts: Any) -> "Activity":
    """Add a row to Activity. The facts fill the places of the action's report."""
    # Late, as `djbus.pause` can be imported before the models can.
    from djbus.models import Activity

    return Activity.objects.create(at=Now(), by=storable(by, 200), action=action.name, facts=facts)
