"""JSON and lists as people type them, and values whose type nothing tells."""

import csv
import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.manual import scalars
from djbus.manual.scalars import Unreadable


def parse_json(text: str) -> Any:
    def refuse(word: str) -> None:
        raise ValueError(word)

    try:
        return json.loads(
            text.lstrip("\ufeff"), parse_float=Decimal, parse_int=Decimal, parse_constant=refuse
        )
    except json.JSONDecodeError as error:
        raise Unreadable(_("This cannot be read as JSON: %s.") % error) from None
    except (ValueError, ArithmeticError, RecursionError):
        raise Unreadable(_("This JSON is nested too deeply, or has an unfit number.")) from None


def _plain(parsed: Any) -> object:
    """Turn the numbers of parsed JSON into those that `json.loads` would give."""
    if isinstance(parsed, Decimal):
        return scalars.integer(parsed) if parsed.as_tuple().exponent == 0 else scalars.real(parsed)
    if isinstance(parsed, dict):
        return {name: _plain(one) for name, one in parsed.items()}
    return list(map(_plain, parsed)) if isinstance(parsed, list) else parsed


class Typed(str):
    """Text as a person typed it, unlike a string inside JSON, which is known to be a string."""


def anything(given: object) -> object:
    if not isinstance(given, Typed):
        return _plain(given)
    try:
        parsed = parse_json(given)
    except Unreadable:
        if given.lstrip().startswith(("[", "{")):
            raise
        return {"True": True, "False": False, "None": None}.get(given.strip(), str(given))
    # A version such as 1.10, or a code such as 12e3, would not survive as a number.
    is_changed = isinstance(parsed, Decimal) and str(_plain(parsed)) != given.strip()
    return str(given) if is_changed else _plain(parsed)


def anything_text(value: object) -> str:
    with suppress(Unreadable):
        if isinstance(value, str) and value and anything(Typed(value)) == value:
            return value
    return json.dumps(value, ensure_ascii=False)


def items_in(text: str, is_number: bool) -> list[Any]:
    """Split at the strongest separator that there is, so that an item can hold the weaker."""
    text = text.removeprefix("\ufeff").strip()
    if text.startswith("["):
        try:
            return list(parse_json(text))
        except Unreadable:
            if not text.endswith("]") or "{" in text:
                raise
            return list(map(Typed, values.split(f"{text[:-1]},]")))
    if is_number:
        marks = (r",?\s*[\r\n;\t]", r",\s", r"[,\s、]")
        text = re.sub(r"[^\S\r\n\t]", " ", text).replace("\N{FULLWIDTH COMMA}", ",")
        parts = re.split(next((one for one in marks if re.search(one, text)), ","), text)
        if any(re.fullmatch(r"0\d\d(\.\d+)?", one) for one in parts):
            raise Unreadable(_("Write the numbers of a list without marks for thousands."))
    elif "\n" in text:
        parts = [line.strip().removesuffix(",") for line in text.splitlines()]
    elif '"' in text and len(text) < csv.field_size_limit():
        parts = next(csv.reader([text.replace("\r", " ")], skipinitialspace=True))
    else:
        parts = values.split(text)
    return [Typed(part) for one in parts if (part := one.strip().removesuffix("," * is_number))]


def object_in(given: object) -> dict[str, Any]:
    found = (parse_json(given) if given.strip() else {}) if isinstance(given, str) else given
    if not isinstance(found, dict):
        raise Unreadable(_("Enter a JSON object, with names and values in braces."))
    return found
