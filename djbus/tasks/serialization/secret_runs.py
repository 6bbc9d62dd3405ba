"""Finding any long run of a secret in a text, as an error often quotes only a part of a value."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from urllib.parse import quote, quote_plus

from djbus.tasks.serialization.tags import REDACTED

# A run of this length does not turn up by chance, even inside a longer word.
DISTINCTIVE = 8
# Plain words do, such as "localhost" or " of the ", so a run of only those must be longer.
_DISTINCTIVE_WORDS = 16
_PUNCTUATION = r"""\s.,:;/_'"?=&@()-"""
_NO_WORD = re.compile(
    rf"(?<![^{_PUNCTUATION}])(?![A-Za-z][a-z]{{0,14}}(?![^{_PUNCTUATION}]))[^{_PUNCTUATION}]+"
)
_SCHEME = re.compile(r"^[a-z+]{2,20}://(?=.{8})")
# A longer secret with spaces is prose, whose single words tell nothing.
_LONGEST_PHRASE = 200
# The runs of longer secrets would take too much memory to keep.
_LARGEST_KEPT = 50_000
# Searching a long secret for each of this many runs is quicker than reading all of its own.
_FEW_RUNS = 200

Span = tuple[int, int]


class Runs:
    """Hides runs of secrets, in time that is linear in the text and in the secrets."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = list(secrets)

    def hide(self, text: str) -> str:
        if len(text) < DISTINCTIVE:
            return text
        shown, position = [], 0
        for start, end in _merged(span for one in self._searches for span in one.spans(text)):
            shown.append(text[position:start])
            position = end
        return REDACTED.join([*shown, text[position:]])

    @cached_property
    def _searches(self) -> list["_Search"]:
        parts = (part for secret in self._secrets for part in _distinctive_parts(secret))
        return [_Search(parts, DISTINCTIVE), _Search(self._secrets, _DISTINCTIVE_WORDS)]


class _Search:
    """A search for every run of one width from any of the sources."""

    def __init__(self, sources: Iterable[str], width: int) -> None:
        self._sources = {one for source in set(sources) for one in spellings(source)}
        self._width = width
        is_small = sum(map(len, self._sources)) <= _LARGEST_KEPT
        self._kept = set(self._runs()) if is_small else None

    def spans(self, text: str) -> Iterator[Span]:
        known = self._shared_with(text) if self._kept is None else self._kept
        for start, run in enumerate(self._runs_of(text) if known else ()):
            if run in known and not run.isspace() and run not in REDACTED:
                yield start, start + self._width

    def _shared_with(self, text: str) -> set[str]:
        runs = set(self._runs_of(text))
        if len(runs) <= _FEW_RUNS:
            return {run for run in runs if any(run in one for one in self._sources)}
        return runs.intersection(self._runs())

    def _runs(self) -> Iterator[str]:
        return chain.from_iterable(map(self._runs_of, self._sources))

    def _runs_of(self, text: str) -> Iterator[str]:
        width = self._width
        return (text[start : start + width] for start in range(len(text) - width + 1))


def spellings(secret: str) -> set[str]:
    """The ways in which errors quote a value."""
    encoded, in_sql = secret.encode(errors="replace"), secret.replace("'", "''")
    quoted = (repr(secret), ascii(secret), repr(encoded)[1:], json.dumps(secret))
    escaped = (in_sql, in_sql.replace("\\", "\\\\"), html.escape(secret))
    in_urls = (quote(encoded), quote(encoded, safe=""), quote_plus(encoded))
    in_shell = secret.replace("'", "'\"'\"'")
    return {secret, secret.strip(), *(one[1:-1] for one in quoted), *escaped, *in_urls, in_shell}


def _distinctive_parts(secret: str) -> Iterator[str]:
    """A secret's two ends, and whatever in it is no plain word, with the runs that overlap that."""
    if len(secret) < _DISTINCTIVE_WORDS:
        yield secret
        return
    body, reach = _SCHEME.sub("", secret.strip()), DISTINCTIVE - 1
    yield from (body[: _DISTINCTIVE_WORDS - 1], body[1 - _DISTINCTIVE_WORDS :])
    if len(body) <= _LONGEST_PHRASE and len(words := body.split()) > 1:
        yield from (word for word in words if len(word) >= DISTINCTIVE)
    spans = ((max(one.start() - reach, 0), one.end() + reach) for one in _NO_WORD.finditer(body))
    yield from (body[start:end] for start, end in _merged(spans))


def _merged(spans: Iterable[Span]) -> list[Span]:
    """The spans come as at most two sorted sequences, which `sorted` joins in linear time."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
