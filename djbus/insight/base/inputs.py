"""Cleans what a caller typed. Bad input raises an InvalidOption that names the cause."""

import re
from collections.abc import Collection

from djbus.conf import values
from djbus.exceptions import InvalidOption
from djbus.tasks.serialization.errors import storable

_ID = re.compile(r"(?:job|batch)?\s*#?\s*(\d{1,18})", re.IGNORECASE)
_SPELLINGS = {"canceled": "cancelled"}


def identity(given: object) -> int:
    """Read the id of a job or a batch. "1,234" may be one id or two, so it is refused."""
    if match := _ID.fullmatch(str(given).strip()):
        return int(match[1])
    raise InvalidOption(f"{values.brief(given)} is not an id. An id is digits alone, such as 1234.")


def choice(what: str, given: object, known: Collection[str]) -> str:
    word = "".join(str(given).lower().split())
    word = _SPELLINGS.get(word, word)
    if word not in known:
        raise InvalidOption(
            f"The {what} cannot be {values.brief(given)}. Choose from: {', '.join(known)}."
        )
    return word


def whole(what: str, given: object, most: int) -> int:
    try:
        return values.whole(given, 1, most)
    except ValueError as error:
        raise InvalidOption(f"The {what} {error}.") from None


def name(what: str, given: object) -> str:
    try:
        return values.name(given)
    except ValueError as error:
        raise InvalidOption(f"The {what} {error}.") from None


def search(given: object) -> str:
    return storable(str(given or "").strip(), 500)


def meant(text: str, known: Collection[str]) -> str:
    """Correct the letter case of `text`, if exactly one known name differs only in that."""
    alike = [one for one in known if one.casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else text
