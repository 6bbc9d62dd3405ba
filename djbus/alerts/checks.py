"""System checks of `ALERTS`."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning

from djbus.conf import alerts
from djbus.exceptions import NotConfigured


def of_destinations(destinations: Iterable[alerts.Destination]) -> list[CheckMessage]:
    messages: list[CheckMessage] = []
    for destination in destinations:
        if destination == alerts.ADMINS and not settings.ADMINS:
            doubt = 'DJBUS["ALERTS"]["to"] has "admins", but ADMINS is empty.'
            hint = "Set ADMINS, or name an address."
            messages.append(Warning(doubt, hint=hint, id="djbus.W014"))
        elif destination.kind == "function":
            try:
                _require_one_argument(destination.target, destination.function())
            except NotConfigured as error:
                messages.append(Error(str(error), id="djbus.E002"))
    return messages


def _require_one_argument(path: str, function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        place = f'DJBUS["ALERTS"]["to"] names {path!r}'
        raise NotConfigured(f"{place}, which must take one argument, the alert.") from None
    except ValueError:
        # Some built-in functions have no signature to check.
        return
