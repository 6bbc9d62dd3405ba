"""The messages that djbus's code and templates have marked."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from django.utils.translation.template import templatize

from djbus.conf.language import context_of

# The arguments of each function of `djbus.conf.language`.
_MARKS = {
    **dict.fromkeys(("_", "gettext", "gettext_lazy", "gettext_noop"), ("one",)),
    **dict.fromkeys(("pgettext", "pgettext_lazy"), ("sense", "one")),
    "ngettext": ("one", "many"),
}
_MAY_MARK = re.compile(r"gettext|\b_\(")
_DJANGOS_OWN = {
    ".py": re.compile(r"django\.utils\.translation import .*gettext|translation\.\w*gettext"),
    ".html": re.compile(r"{% *load [^%]*\bi18n\b|{[{%][^}]*\b_\("),
}
# `templatize` leaves Python calls among runs of filler letters.
_TEXT = r"""u?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CALL = re.compile(rf"\b[np]*gettext\({_TEXT}(?:, {_TEXT})*")


class Unextractable(Exception):
    pass


def extract(package: Path) -> Catalog:
    found = Catalog()
    for path in sorted(path for suffix in _DJANGOS_OWN for path in package.rglob(f"*{suffix}")):
        if path == package / "conf" / "language.py":
            continue
        text = path.read_text(encoding="utf-8")
        if _DJANGOS_OWN[path.suffix].search(text):
            raise Unextractable(
                f"{path} translates without djbus's context. Import from djbus.conf.language; "
                "in a template, load djbus_dashboard in place of i18n, and use no _()."
            )
        if path.suffix == ".html":
            text = "\n".join(f"{call})" for call in _CALL.findall(templatize(text)))
        # Most files mark nothing, and parsing them would be most of the work.
        if not _MAY_MARK.search(text):
            continue
        for parts in _marked(path, text):
            message = (parts["one"], parts["many"]) if "many" in parts else parts["one"]
            found.add(message, context=context_of(parts.get("sense")))
    return found


def _marked(path: Path, code: str) -> Iterator[dict[str, str]]:
    for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        given = dict(zip(_MARKS.get(name, ()), call.args, strict=False))
        if given and all(isinstance(one, ast.Constant) for one in given.values()):
            yield {part: one.value for part, one in given.items()}
        # A lone variable holds what `gettext_noop` has marked.
        elif given and not (len(given) == 1 and isinstance(given["one"], ast.Name)):
            raise Unextractable(f"{path}: {ast.unparse(call)} needs plain strings.")
