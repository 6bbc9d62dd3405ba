from datetime import UTC, datetime, timedelta

from django.utils import timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def utc(moment: datetime) -> datetime:
    """A naive time, as Django reads them where USE_TZ is off, is taken to be in TIME_ZONE."""
    if timezone.is_naive(moment):
        moment = timezone.make_aware(moment, timezone.get_default_timezone())
    return moment.astimezone(UTC)


def from_microseconds(count: int) -> datetime:
    """Since 1970. Unlike a float of seconds, it is exact."""
    return _EPOCH + timedelta(microseconds=count)
