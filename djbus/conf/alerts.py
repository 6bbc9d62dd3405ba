"""`DJBUS["ALERTS"]`: who is told of problems. No error here repeats a value that may be a URL."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.utils import parseaddr
from typing import Any, Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.utils.module_loading import import_string

from djbus.conf import values
from djbus.exceptions import NotConfigured

MOST_DESTINATIONS = 20
_URL = re.compile(r"(https?://\S+?)(?=[,;]*(?:\s|$)|[,;]https?://)", re.IGNORECASE)
_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")
_KINDS = '"admins", a mail address, a URL that starts with https:// or the path of a function'


@dataclass(frozen=True, repr=False)
class Destination:
    kind: Literal["admins", "mail", "webhook", "function"]
    target: str

    @property
    def key(self) -> str:
        """What the database knows it by, since a webhook's URL is a secret."""
        return hashlib.sha256(self.target.encode()).hexdigest()[:16]

    def __repr__(self) -> str:
        if self.kind == "webhook":
            return f"webhook {self.key[:4]} at {urlsplit(self.target).hostname}"
        return self.target

    def function(self) -> Callable[..., Any]:
        place = f'DJBUS["ALERTS"]["to"] names {self.target!r}, which'
        try:
            found: Callable[..., Any] = import_string(self.target)
        except ImportError as error:
            raise NotConfigured(f"{place} cannot be imported: {error}") from error
        if not callable(found):
            raise NotConfigured(f"{place} is not a function.")
        return found


ADMINS = Destination("admins", "admins")


@dataclass(frozen=True)
class Alerts:
    # It is None if the settings do not say.
    to: tuple[Destination, ...] | None = None
    repeat: float | None = 3600.0
    url: str | None = None
    ignore: frozenset[str] = field(default_factory=frozenset)

    @property
    def destinations(self) -> tuple[Destination, ...]:
        if self.to is None:
            # Django does not mail its own errors under DEBUG either.
            return (ADMINS,) if settings.ADMINS and not settings.DEBUG else ()
        return tuple(one for one in self.to if one != ADMINS or settings.ADMINS)


def read_destinations(value: object) -> tuple[Destination, ...]:
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    texts = [text for item in items for text in _texts(item)]
    found = tuple(dict.fromkeys(_destination(text, n) for n, text in enumerate(texts, 1)))
    if len(found) > MOST_DESTINATIONS:
        raise ValueError(f"must list at most {MOST_DESTINATIONS} destinations, not {len(found)}")
    return found


def _texts(item: object) -> Iterator[str]:
    """An empty item is passed over, as it is what an unset environment variable gives."""
    if isinstance(item, str):
        for index, part in enumerate(_URL.split(item)):
            yield from [part] if index % 2 else values.split(part)
    elif callable(item):
        path = f"{item.__module__}.{getattr(item, '__qualname__', '<')}"
        if "<" in path:
            raise ValueError("takes only a function that can be imported by its path")
        yield path
    elif item is not None:
        raise ValueError(f"must list strings, not {type(item).__name__}. Each is {_KINDS}")


def _destination(text: str, number: int) -> Destination:
    if text.lower() == "admins":
        return ADMINS
    if _URL.fullmatch(text):
        if not _is_url(text):
            raise ValueError(f"has a URL, item {number}, with a faulty host, port or character")
        return Destination("webhook", text)
    if _PATH.fullmatch(text):
        return Destination("function", text)
    address = parseaddr(re.sub("(?i)^mailto:", "", text))[1]
    try:
        validate_email(address)
    except ValidationError:
        raise ValueError(f"has an item, number {number}, that is not {_KINDS}") from None
    return Destination("mail", address)


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return bool(parts.hostname) and parts.port != 0 and text.isprintable() and " " not in text
    except ValueError:
        return False


def read_site(value: object) -> str:
    text = value.strip().rstrip("/") if isinstance(value, str) else ""
    text = text if "://" in text else f"https://{text}"
    if not (_URL.fullmatch(text) and _is_url(text)) or re.search("[?#@<>|]", text):
        raise ValueError('must be the address of the site, such as "https://shop.example.com"')
    return text


def read_codes(value: object) -> frozenset[str]:
    return frozenset(re.sub("[- ]", "_", code.lower()) for code in values.names(value))
