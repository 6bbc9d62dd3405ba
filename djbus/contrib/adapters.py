"""Finding the project's Celery app, without importing Celery in a project that has none."""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from djbus.contrib.celery.host import Host

_ADAPTER = "djbus.contrib.celery"


def celery_host() -> "Host | None":
    _import_app_module()
    if _ADAPTER not in sys.modules:
        return None
    from djbus.contrib.celery import host

    return host.current()


@cache
def _import_app_module() -> None:
    """`celery -A` imports the app's module, so a project need not do that itself."""
    package = (getattr(settings, "SETTINGS_MODULE", None) or "").partition(".")[0]
    if _ADAPTER in sys.modules:
        return
    if given := os.environ.get("CELERY_APP"):
        package = given.partition(":")[0]
    spec = find_spec(package) if package else None
    if spec is None:
        return
    inside = ("celery", "celery_app") if spec.submodule_search_locations else ()
    for one in (spec, *(find_spec(f"{package}.{name}") for name in inside)):
        # Importing an app that is still on its broker would make it the current one.
        if one and one.origin and one.has_location and _is_adapted(Path(one.origin)):
            import_module(one.name)


def _is_adapted(module: Path) -> bool:
    return module.is_file() and _ADAPTER.encode() in module.read_bytes()
