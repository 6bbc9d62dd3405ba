"""The `DJBUS` setting, read and checked."""

from typing import TYPE_CHECKING, Any

from django.core.signals import setting_changed
from django.dispatch import receiver

if TYPE_CHECKING:
    from djbus.conf.schema import Settings

_current: "Settings | None" = None


def current() -> "Settings":
    """Return the settings in force, or raise NotConfigured with every fault in them."""
    global _current
    if _current is None:
        # Imported here because `exceptions` needs `conf.values`, and the schema needs both.
        from djbus.conf.reading import require

        _current = require()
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
