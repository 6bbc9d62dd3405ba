"""Who gets a message: which users it is sent `to`, and which pages it excludes."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple, Self

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db.models import Manager, Model, QuerySet

from djbus.conf import values
from djbus.streams import frames

MOST_USERS = 10_000
# `streams.js` gives each connection an id, and lists those of its page in this header.
PAGE_HEADER = "Djbus-Page"
_MOST_PAGES = 50
_PAGE = re.compile(r"[0-9a-f]{24}")
_RENDERED_PAGE = "djbus.page"


class Everyone:
    """The default of `to`. It is not None, or a missing user would make a message public."""

    def __repr__(self) -> str:
        return "everyone"


EVERYONE = Everyone()


class Reader(NamedTuple):
    """The browser at the other end of a connection."""

    user: str | None = None
    pages: frozenset[str] = frozenset()


class Audience(NamedTuple):
    # None stands for all who watch the stream.
    users: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()

    def has(self, reader: Reader) -> bool:
        is_named = self.users is None or reader.user in self.users
        return is_named and self.excluded.isdisjoint(reader.pages)

    def coalescing_key(self, key: str) -> str:
        """A message replaces only those for the same users. A given key has no line break."""
        if self.users is None:
            return key
        return f"{key}\n{hashlib.sha256(json.dumps(sorted(self.users)).encode()).hexdigest()}"


class Addressed(NamedTuple):
    event: str
    data: str
    audience: Audience

    def columns(self) -> tuple[str, str, str | None]:
        """Give a row's `event`, `data` and `envelope`.

        A web process of 0.1.0 sends the first two to everyone. So for a private message they are
        those of a keep-alive, and the real ones are in the envelope.
        """
        users, excluded = self.audience
        envelope: dict[str, object] = {"exclude": sorted(excluded)} if excluded else {}
        if users is None:
            return self.event, self.data, json.dumps(envelope) if envelope else None
        envelope |= {"to": sorted(users), "event": self.event, "data": self.data}
        return frames.MARK, "", json.dumps(envelope, ensure_ascii=False)

    @classmethod
    def of_row(cls, event: str, data: str, envelope: str | None) -> Self:
        found = json.loads(envelope) if envelope else {}
        users = frozenset(found["to"]) if "to" in found else None
        audience = Audience(users, frozenset(found.get("exclude", ())))
        return cls(found.get("event", event), found.get("data", data), audience)


class Outgoing:
    """The frames of some messages, made once for all the browsers of a stream."""

    def __init__(self, messages: Iterable[tuple[bytes, Audience]]) -> None:
        self._messages = list(messages)
        is_public = all(audience == Audience() for _, audience in self._messages)
        self._for_all = b"".join(frame for frame, _ in self._messages) if is_public else None

    def to(self, reader: Reader) -> bytes:
        if self._for_all is not None:
            return self._for_all
        return b"".join(frame for frame, audience in self._messages if audience.has(reader))


def read_users(given: object) -> frozenset[str] | None:
    """Read a user or an id, or any collection of those, as ids."""
    if given is EVERYONE:
        return None
    if isinstance(given, Manager):
        given = given.all()
    # Being lazy, `request.user` passes for an iterable.
    is_one = hasattr(given, "is_authenticated") or isinstance(given, str | bytes | Mapping)
    if is_one or not isinstance(given, Iterable):
        return frozenset([_user_id(given)])
    many = given[: MOST_USERS + 1] if isinstance(given, QuerySet) else given
    if len(listed := list(islice(many, MOST_USERS + 1))) > MOST_USERS:
        raise ValueError(f"takes at most {MOST_USERS:,} users. Give them a stream of their own")
    return frozenset(map(_user_id, listed))


def _user_id(given: Any) -> str:
    if hasattr(given, "is_authenticated"):
        if given.is_authenticated and given.pk is not None:
            return str(given.pk)
    elif not isinstance(given, Model | bool | float | bytes | Mapping) and given is not None:
        try:
            return values.name(str(get_user_model()._meta.pk.to_python(given)))
        except (ValidationError, ValueError):
            pass
    raise values.refusal("a saved user or a user's id, or a list or a queryset of those", given)


def read_excluded(given: Any) -> frozenset[str]:
    """Read the pages of a request, or of the text of its header, which a job can be given."""
    if hasattr(given, "META"):
        # The page that this request goes on to render is the one that caused the message, too.
        rendered = given.META.setdefault(_RENDERED_PAGE, secrets.token_hex(12))
        return pages_in(given.headers.get(PAGE_HEADER, "")) | {rendered}
    if given is None or isinstance(given, str):
        # A visitor writes the header, so text that names no page must not fail a job.
        return pages_in(given or "")
    raise values.refusal(f"a request, or the text of its {PAGE_HEADER} header", given)


def pages_in(text: str) -> frozenset[str]:
    return frozenset(_PAGE.findall(text)[-_MOST_PAGES:])


def rendered_page(request: Any) -> str | None:
    """The id of the page that this request renders, if a message has excluded it."""
    page: str | None = getattr(request, "META", {}).get(_RENDERED_PAGE)
    return page
