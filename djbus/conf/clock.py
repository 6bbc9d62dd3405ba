from datetime import UTC, datetime, timedelta

from django.utils import timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def utc(moment: datetime) -> datetime:
    """Convert to UTC. A naive time, as Django gives with USE_TZ off, is taken as TIME_ZONE."""
    if timezone.is_naive(moment):
        moment = timezone.make_aware(moment, timezone.get_default_timezone())
    return moment.astimezone(UTC)


def from_microseconds(count: int) -> datetime:
    """Convert microseconds since 1970, which unlike a float of seconds are exact."""
    return _EPOCH + timedelta(microseconds=count)
