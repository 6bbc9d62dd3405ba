"""Which values `DJBUS["REDACT"]` hides, from pages and from the log."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from djbus import conf
from djbus.tasks.serialization.tags import REDACTED

# A key that is too long may be cut inside a digest, and then ends in another.
_DIGEST = re.compile(rf"{re.escape(REDACTED)}(?:(?:[0-9a-f]*…)?[0-9a-f]{{32}}|#\d+)")
_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum())
_SEPARATORS = re.compile(r"[\W_]+")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These fragments also occur in ordinary names, such as "author_id" and "passenger".
_BROAD = frozenset(("api", "auth", "key", "pass"))
_COMPOUNDS = (
    *("apikey", "accesskey", "privatekey", "authorization"),
    *("password", "passwd", "passphrase", "passcode"),
)


def is_secret(key: object) -> bool:
    """Letter case and separators do not count: "api_key" also hides "X-API-Key" and "apiKey"."""
    return _matches(str(key), conf.current().redact)


def may_name_a_secret(payload: str) -> bool:
    """Whether any name in this JSON could be a secret's. It is far quicker than reading it."""
    if "\\" in payload or not payload.isascii():
        return True
    letters = payload.encode().translate(None, _PUNCTUATION).decode().lower()
    return any(fragment in letters for fragment in _fragments(conf.current().redact))


def is_secret_in_key(name: object) -> bool:
    """A narrower test for keys and labels, as a digest cannot be searched for or read.

    A broad fragment counts only as a whole word, and "key" alone is taken for the limit's own.
    """
    return _matches_narrowly(str(name), conf.current().redact)


@lru_cache(maxsize=4096)
def _matches_narrowly(name: str, redact: tuple[str, ...]) -> bool:
    if not _matches(name, redact):
        return False
    words = {word.casefold() for word in _WORDS.findall(name)}
    narrow = (*(one for one in redact if one not in _BROAD), *_COMPOUNDS)
    return _matches(name, narrow) or (words != {"key"} and not words.isdisjoint(_BROAD))


@lru_cache(maxsize=4096)
def _matches(key: str, redact: tuple[str, ...]) -> bool:
    normalized = _SEPARATORS.sub("", key.casefold())
    return any(fragment and fragment in normalized for fragment in _fragments(redact))


@lru_cache(maxsize=4)
def _fragments(redact: tuple[str, ...]) -> list[str]:
    return [_SEPARATORS.sub("", one.casefold()) for one in redact]


def labels(stored: Mapping[str, Any] | None) -> dict[str, str]:
    pairs = (stored or {}).items()
    return {key: REDACTED if is_secret(key) else without_digest(str(one)) for key, one in pairs}


def without_digest(text: str) -> str:
    """A digest is never shown, as guesses at a short secret could be tried against it."""
    return _DIGEST.sub(REDACTED, text)


def command_line(words: Sequence[str]) -> list[str]:
    """Hide the value of each secret option, whether it follows a space or an equals sign."""
    shown, hide_next = [], False
    for word in words:
        option, sign, _value = word.partition("=")
        secret = option.startswith("-") and is_secret(option)
        shown.append(REDACTED if hide_next else f"{option}={REDACTED}" if secret and sign else word)
        hide_next = secret and not sign and not hide_next
    return shown
