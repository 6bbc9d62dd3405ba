from datetime import UTC, datetime

from django.utils import timezone


def utc(moment: datetime) -> datetime:
    """A naive time, as Django reads them where USE_TZ is off, is taken to be in TIME_ZONE."""
    if timezone.is_naive(moment):
        moment = timezone.make_aware(moment, timezone.get_default_timezone())
    return moment.astimezone(UTC)
