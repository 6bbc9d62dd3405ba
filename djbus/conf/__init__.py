"""The `DJBUS` setting, read and checked."""

from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

if TYPE_CHECKING:
    from djbus.conf.schema import Settings

_current: "Settings | None" = None


def current() -> "Settings":
    """The settings in force. Raises NotConfigured, naming every fault, if they are wrong."""
    global _current
    if _current is None:
        # Imported here because `exceptions` needs `conf.values`, and the schema needs both.
        from djbus.conf.reading import require

        _current = require(getattr(settings, "DJBUS", {}))
    return _current


def adopt(parsed: "Settings") -> None:
    """Use the supervisor's settings in a child, whatever has changed on disk since."""
    global _current
    _current = parsed


@receiver(setting_changed)
def _forget(*, setting: str, **kwargs: Any) -> None:
    global _current
    if setting in ("DJBUS", "DATABASES"):
        _current = None
