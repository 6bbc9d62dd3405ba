"""Which values `DJBUS["REDACT"]` hides, from pages and from the log."""

import re
from collections.abc import Mapping
from typing import Any

from djbus import conf
from djbus.tasks.serialization.tags import REDACTED

_SEPARATORS = re.compile(r"[\W_]+")


def is_secret(key: object) -> bool:
    """Letter case and separators do not count: "api_key" also hides "X-API-Key" and "apiKey"."""
    normalized = _SEPARATORS.sub("", str(key).casefold())
    fragments = (_SEPARATORS.sub("", one.casefold()) for one in conf.current().redact)
    return any(fragment and fragment in normalized for fragment in fragments)


def labels(stored: Mapping[str, Any] | None) -> dict[str, str]:
    return {key: REDACTED if is_secret(key) else str(one) for key, one in (stored or {}).items()}
