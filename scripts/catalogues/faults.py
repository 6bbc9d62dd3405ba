"""What can be wrong with a catalogue."""

import gettext
import re
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from babel.messages import Catalog, Message

from scripts.catalogues import files

# Placeholders of Python and of the script, and HTML. A template's text is not escaped, so a stray
# quote or bracket counts too.
_FIXED = re.compile(r"""%(?:\(\w+\))?.?|\{\w*\}|<[^<>]*>|[<>&"`{}]""")


def of(po: Path, source: Catalog) -> Iterator[str]:
    catalogue = files.read(po)
    wanted, present = _by_key(source), _by_key(catalogue)
    for key, message in (wanted | present).items():
        if key not in present:
            yield f"missing: {message.id!r}"
        elif key not in wanted:
            yield f"obsolete: {message.id!r}"
        elif fault := _in_message(message, catalogue):
            yield f"{fault}: {message.id!r}"
    yield from (f"obsolete: {message.id!r}" for message in catalogue.obsolete.values())
    mo = po.with_suffix(".mo")
    if not mo.exists() or _meaning(mo.read_bytes()) != _meaning(files.compiled(catalogue)):
        yield f"stale: {mo.name}"


def _by_key(catalogue: Catalog) -> dict[object, Message]:
    return {(message.context, message.id): message for message in catalogue if message.id}


def _in_message(message: Message, catalogue: Catalog) -> str | None:
    if message.pluralizable:
        one, many = message.id
        form_of = gettext.c2py(catalogue.plural_expr)
        # A form may go without the number only if it serves no number above one.
        for_many = {form_of(count) for count in range(2, 200)}
        pairs = [(many if n in for_many else one, text) for n, text in enumerate(message.string)]
    else:
        pairs = [(message.id, message.string)]
    if not all(text.strip() for _, text in pairs):
        return "untranslated"
    if message.fuzzy:
        return "fuzzy"
    if any(_fixed(english) != _fixed(text) for english, text in pairs):
        return "other placeholders or markup"
    return None


def _fixed(text: str) -> Counter[str]:
    return Counter(_FIXED.findall(text))


def _meaning(mo: bytes) -> tuple[object, ...]:
    """The messages of a .mo file. Its bytes cannot be compared: they hold the version of Babel."""
    loaded = gettext.GNUTranslations(BytesIO(mo))
    return loaded.info().get("plural-forms"), {**loaded._catalog, "": None}
