"""What a stream's URL says, signed: which stream, from where, for whom and until when."""

import time
from contextvars import ContextVar
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from django.core import signing
from django.urls import reverse

from djbus import conf, private_apis
from djbus.conf import routes, values
from djbus.exceptions import InvalidOption, NotConfigured
from djbus.streams import audience

_SALT = "djbus.streams"
_request_began: ContextVar[float | None] = ContextVar("djbus_request_began", default=None)
# Under ASGI, Django 5.2 discards what a receiver sets in a context variable. But each request has
# a context object of asgiref's.
_asgi_began: WeakKeyDictionary[object, float] = WeakKeyDictionary()


class Ticket(NamedTuple):
    stream: str
    # The browser gets the messages after this position. None means those after it connects.
    position: int | None
    user: str | None
    expires_at: float
    # A permission that is checked in place of the project's `authorize` function.
    permission: str | None = None

    def url(self, request: object = None) -> str:
        if not (namespaces := routes.namespaces()):
            raise NotConfigured(
                'A stream needs path("bus/", include("djbus.urls")) in urlpatterns.'
            )
        token = signing.Signer(salt=_SALT).sign_object(list(self), compress=True)
        path = reverse(f"{namespaces[0]}:stream", args=[token])
        return f"{path}?page={page}" if (page := audience.rendered_page(request)) else path

    @classmethod
    def read(cls, token: str) -> Self | None:
        try:
            return cls(*signing.Signer(salt=_SALT).unsign_object(token))
        except signing.BadSignature:
            return None


def issue(stream: str, position: int | None, user: Any, expires: object = None) -> Ticket:
    try:
        lasts = conf.current().streams.expires if expires is None else values.duration(expires)
    except ValueError as error:
        raise InvalidOption(f"expires of a stream {error}.") from None
    if user is not None and not hasattr(user, "is_authenticated"):
        raise InvalidOption(f"user of a stream {values.refusal('a user', user)}.")
    owner = str(user.pk) if user is not None and user.is_authenticated else None
    return Ticket(stream, position, owner, round(time.time() + lasts, 3))


def note_request(**kwargs: Any) -> None:
    if (context := private_apis.sync_context()) is None:
        _request_began.set(time.monotonic())
    else:
        _asgi_began[context] = time.monotonic()


def forget_request(**kwargs: Any) -> None:
    _request_began.set(None)


def age_of_request() -> float:
    """Return the request's age. A page must get all that was sent since its view began."""
    context = private_apis.sync_context()
    began = _asgi_began[context] if context in _asgi_began else _request_began.get()
    return 0 if began is None else time.monotonic() - began
