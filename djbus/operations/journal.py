"""The record of what operators did."""

from typing import TYPE_CHECKING, Any

from django.db.models.functions import Now

from djbus.tasks.serialization.errors import storable

if TYPE_CHECKING:
    from djbus.models import Activity


def record(action: str, by: str, **facts: Any) -> "Activity":
    from djbus.models import Activity

    return Activity.objects.create(at=Now(), by=storable(by, 200), action=action, facts=facts)
