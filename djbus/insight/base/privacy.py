"""Which keys and labels a reader may see, as they may be made from a job's arguments.

A reader without payloads sees only those that the code declares as fixed text.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, NamedTuple

from djbus.insight.base.snapshot import reading
from djbus.limits import names
from djbus.tasks.parameters import fill_template
from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.secret_arguments import KIND
from djbus.tasks.serialization.secret_values import Scrubber
from djbus.tasks.serialization.tags import REDACTED

_TEMPLATES = f"""
    SELECT (d.definition -> 'keys')::json, (d.definition -> 'labels')::json
    FROM djbus_declaration d
    WHERE d.kind = '{KIND}' AND d.in_force AND d.definition ?| ARRAY['keys', 'labels']
"""


class _FixedTexts(NamedTuple):
    keys: set[str]
    labels: set[tuple[str, str | None]]


class _LimitedReader:
    @cached_property
    def fixed(self) -> _FixedTexts:
        found = _FixedTexts(set(), set())
        with reading() as snapshot:
            for keys, labels in snapshot.rows(_TEMPLATES):
                found.keys.update(filter(None, map(_fixed_text, keys or ())))
                found.labels.update((key, _fixed_text(one)) for key, one in (labels or {}).items())
        return found


def _fixed_text(template: str) -> str | None:
    try:
        return fill_template(template, {})
    except ValueError:
        return None


_reader: ContextVar[_LimitedReader | None] = ContextVar("djbus_limited_reader", default=None)


@contextmanager
def reader(*, sees_payloads: bool) -> Iterator[None]:
    """Say who reads inside the block. Outside any, it is the project's own code or its shell."""
    token = _reader.set(None if sees_payloads else _LimitedReader())
    try:
        yield
    finally:
        _reader.reset(token)


def sees_payloads() -> bool:
    return _reader.get() is None


def only_keys() -> set[str] | None:
    """The texts of the keys that this reader may see, or None if there is no such bound."""
    return limited.fixed.keys if (limited := _reader.get()) else None


def key_text(text: str) -> str:
    allowed = only_keys()
    return redaction.without_digest(text) if allowed is None or text in allowed else REDACTED


def key(name: str) -> str:
    """A key's stored name as this reader may see it, with its kind unchanged."""
    kind, text = names.split(name)
    return f"{kind}:{key_text(text)}"


def label(name: str, value: str) -> str:
    if (limited := _reader.get()) and (name, value) not in limited.fixed.labels:
        return REDACTED
    return redaction.without_digest(value)


def reference(kind: str, job: int) -> str:
    """What a link or a button calls a hidden key. `jobs/hidden_keys.py` reads it."""
    return f"{kind}:{REDACTED}#{job}"


class ReaderScrubber(Scrubber):
    """Also hides the keys and the labels that the reader may not see."""

    def in_key(self, text: str) -> str:
        return key_text(super().in_key(text))

    def labels(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {name: label(name, str(one)) for name, one in super().labels(stored).items()}
