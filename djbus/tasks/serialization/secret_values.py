"""The values of a job's secret arguments, to be taken out of any text that repeats them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from djbus.tasks.serialization import codec, objects, redaction
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.secret_runs import DISTINCTIVE, Runs, spellings
from djbus.tasks.serialization.tags import REDACTED, Event

# A shorter value would match by chance all over a traceback.
_SHORTEST = 3
_SCALARS = frozenset((str, int, float, bool, type(None)))
# The end of a key that is too long, or of the default unique key, is a digest of arguments.
# In a list of filters, a comma follows the key.
FINGERPRINT = re.compile(r"(?<=[:…])[0-9a-f]{32}(?=$|, )")

Call = tuple[Sequence[Any], Mapping[str, Any]]


def of_call(secret: SecretArguments, args: Sequence[Any], kwargs: Mapping[str, Any]) -> set[str]:
    """The text of every secret in a call, at any depth, and of a command's secret options."""
    found: set[str] = set()
    for index, value in enumerate(args):
        found.update(inside(secret, value, is_secret=secret.has_position(index, value, len(args))))
    for name, value in kwargs.items():
        found.update(inside(secret, value, is_secret=secret.has_name(name)))
    words = [word for word in args if isinstance(word, str)]
    for word, shown in zip(words, redaction.command_line(words), strict=True):
        if word != shown:
            found.add(word[len(shown) - len(REDACTED) :])
    return found


def inside(secret: SecretArguments, value: object, *, is_secret: bool = False) -> Iterator[str]:
    """The text of each secret that a value holds."""
    if isinstance(value, Event):
        value = [value.payload, value.headers]
    elif type(value) not in _SCALARS and (held := objects.contents(value)) is not None:
        value = held
    if isinstance(value, Mapping):
        for key, one in value.items():
            if (hidden := is_secret or secret.matches(key)) or type(one) not in _SCALARS:
                yield from inside(secret, one, is_secret=hidden)
    elif isinstance(value, list | tuple | set | frozenset):
        for one in value:
            if is_secret or type(one) not in _SCALARS:
                yield from inside(secret, one, is_secret=is_secret)
    elif is_secret and isinstance(value, bytes | bytearray):
        yield from (value.decode(errors="replace"), repr(bytes(value))[2:-1])
    elif is_secret and not isinstance(value, bool | None):
        yield str(value)


def repeats(
    text: str, secret: SecretArguments, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> bool:
    """Whether the text holds a secret of the call that is too long to be there by chance."""
    secrets = of_call(secret, args, kwargs) if len(text) >= DISTINCTIVE else ()
    return any(len(one) >= DISTINCTIVE and one.casefold() in text.casefold() for one in secrets)


class Scrubber:
    """Hides one job's secrets in text. It reads the payload only when it is first used."""

    def __init__(self, secret: SecretArguments, payload: str | Call | None) -> None:
        self.secret, self._payload = secret, payload

    def __call__(self, text: str) -> str:
        text = redaction.without_digest(text)
        if not (text and self._secrets):
            return text
        text = self._runs.hide(text)
        return self._short.sub(REDACTED, text) if self._short else text

    def labels(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """An earlier version stored the labels that it made from secrets in clear."""
        scrub = self._of_keys
        return {
            key: one if scrub(str(one)) == str(one) else REDACTED for key, one in stored.items()
        }

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def key(self, name: str) -> str:
        """An earlier version stored such keys in clear too. The key's kind stays as it is."""
        kind, colon, text = name.partition(":")
        return f"{kind}{colon}{self.in_key(text)}"

    def in_key(self, text: str) -> str:
        text = self._of_keys(text)
        is_telling = FINGERPRINT.search(text) and self._of_any_length
        return FINGERPRINT.sub(REDACTED, text) if is_telling else text

    @cached_property
    def _of_keys(self) -> "Scrubber":
        return Scrubber(self.secret.in_keys(), self._payload)

    @cached_property
    def _runs(self) -> Runs:
        return Runs(self._secrets)

    @cached_property
    def _short(self) -> re.Pattern[str] | None:
        """A short secret counts only as a whole word. Of two that start alike, the longer goes."""
        short = (one for one in self._secrets if len(one.strip()) < DISTINCTIVE)
        spelt = {one for secret in short for one in spellings(secret) if len(one) >= _SHORTEST}
        texts = sorted((one for one in spelt if one not in REDACTED), key=len, reverse=True)
        words = "|".join(map(re.escape, texts))
        return re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])") if words else None

    @cached_property
    def _secrets(self) -> set[str]:
        return {one for one in self._of_any_length if one not in REDACTED and len(one) >= _SHORTEST}

    @cached_property
    def _of_any_length(self) -> set[str]:
        call = self._payload or ((), {})
        is_plain = isinstance(call, str) and not self.secret.has_parameter()
        if is_plain and not redaction.may_name_a_secret(str(call)):
            return set()
        try:
            args, kwargs = codec.outline(call) if isinstance(call, str) else call
            return of_call(self.secret, args, kwargs) - {""}
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            return set()


class ChunkScrubber(Scrubber):
    """Hides the secrets of all the items of a chunk."""

    def __init__(self, secret: SecretArguments, payloads: Sequence[str]) -> None:
        super().__init__(secret, payloads[0])
        self._payloads = payloads

    @cached_property
    def _of_any_length(self) -> set[str]:
        return set().union(*(Scrubber(self.secret, one)._of_any_length for one in self._payloads))
