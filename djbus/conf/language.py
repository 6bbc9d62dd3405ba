"""Django's translation functions, for djbus's own messages.

Django merges the catalogues of all apps. So each message here has a context, or djbus would
translate a project's "Open" and "Deliveries", and the project would translate djbus's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.utils import translation
from django.utils.functional import lazy

CONTEXT = "djbus"
_english_only = ContextVar("djbus_english_only", default=False)


def context_of(sense: str | None) -> str:
    return f"{CONTEXT}: {sense}" if sense else CONTEXT


def pgettext(sense: str | None, message: str) -> str:
    """`sense` tells apart messages that only English spells alike."""
    return message if _english_only.get() else translation.pgettext(context_of(sense), message)


def gettext(message: str) -> str:
    return pgettext(None, message)


def ngettext(one: str, many: str, count: int) -> str:
    if _english_only.get():
        return one if count == 1 else many
    return translation.npgettext(CONTEXT, one, many, count)


def gettext_noop(message: str) -> str:
    """Mark a message that goes through `gettext` later."""
    return message


gettext_lazy = lazy(gettext, str)
pgettext_lazy = lazy(pgettext, str)


@contextmanager
def english() -> Iterator[None]:
    """Keep djbus's messages in English. The project's messages and formats are unaffected."""
    token = _english_only.set(True)
    try:
        yield
    finally:
        _english_only.reset(token)
