"""The check of `API_TOKEN`. One that is too short is a fault of the settings, `djbus.E001`."""

from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Warning

from djbus.conf import reading

_FEWEST_DIFFERENT = 6
_HINT = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'


def check_api_token(**kwargs: Any) -> list[CheckMessage]:
    parsed, faults = reading.of_project()
    if faults or getattr(settings, "DJBUS", {}).get("API_TOKEN") is None:
        return []
    if parsed.api_token is None:
        doubt = "is empty, so api/ and mcp are absent. If that is meant, set it to None."
    elif len(set(parsed.api_token)) < _FEWEST_DIFFERENT:
        doubt = f"is weak: it has fewer than {_FEWEST_DIFFERENT} different characters."
    elif parsed.api_token == settings.SECRET_KEY:
        doubt = "is the SECRET_KEY, with which any client of the API could forge a login."
    else:
        return []
    return [Warning(f'DJBUS["API_TOKEN"] {doubt}', hint=_HINT, id="djbus.W030")]
