"""System checks of the optional parts. They import none, so a project gets only those it uses."""

from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core import mail
from django.core.checks import CheckMessage, Error
from django.utils.module_loading import import_string

from djbus.conf import reading
from djbus.contrib import adapters
from djbus.tasks import registry


def check_celery(**kwargs: Any) -> list[CheckMessage]:
    if reading.of_project()[1]:
        return []
    registry.discover()
    if (host := adapters.celery_host()) is None:
        return []
    from djbus.contrib.celery import checks

    return checks.inspect(host.app)


def check_mail(**kwargs: Any) -> list[CheckMessage]:
    if reading.of_project()[1]:
        return []
    if hasattr(mail, "mailers") and (mailers := getattr(settings, "MAILERS", None)) is not None:
        entries = {f'MAILERS["{alias}"]': entry for alias, entry in mailers.items()}
    elif settings.is_overridden("EMAIL_BACKEND"):  # type: ignore[misc]
        entries = {"EMAIL_BACKEND": {"BACKEND": settings.EMAIL_BACKEND}}
    else:
        # Django 6.1 warns if that setting is so much as read.
        return []
    messages: list[CheckMessage] = []
    for place, entry in entries.items():
        with suppress(ImportError):
            find_fault = getattr(import_string(entry.get("BACKEND", "")), "djbus_fault", None)
            if find_fault and (fault := find_fault(entry.get("OPTIONS", {}))):
                messages.append(Error(f"{place} cannot send mail: {fault}", id="djbus.E005"))
    return messages
