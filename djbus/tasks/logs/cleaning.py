"""Making a job's output fit to store and to show: no secrets, and nothing that steers a screen."""

import re
from collections.abc import Callable

from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.tags import REDACTED

_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]{0,64}[ -/]{0,4}[@-~]")
_CONTROL = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A name that is given a value, as in `token=abc`, `"token": "abc"` or `Authorization: Bearer abc`.
_NAME = re.compile(r"""(?<![\w-])([\w-]{3,64}+)(=(?!=)|["']: ?|: )""")
_VALUE = re.compile(
    r"""b?"(?:\\.|[^"\\\n])*+"?|b?'(?:\\.|[^'\\\n])*+'?|\[[^\]\n]*+\]?"""
    r"""|(?i:(?:bearer|basic|token) )?[^\s,;&)}"']++"""
)
# Before a colon these begin a sentence, as in "KeyError: 'id'" or "Calling the API: orders".
_PROSE = re.compile(r"(?i)api|auth|pass|.*(?:error|exception|warning|s)")
_PASSWORD_IN_URL = re.compile(r"(://[^\s:/@]{0,256}:)[^\s/]{1,256}@")


def without_secrets(text: str, scrub: Callable[[str], str]) -> str:
    """Colours go first, since one could split a secret in two."""
    text = scrub(_TERMINAL_CODE.sub("", text))
    return _without_named_secrets(_PASSWORD_IN_URL.sub(rf"\1{REDACTED}@", text))


def _without_named_secrets(text: str) -> str:
    shown, position = [], 0
    for found in _NAME.finditer(text):
        name, sign = found.groups()
        if found.start() < position or not redaction.is_secret_in_key(name):
            continue
        if not (sign == ": " and _PROSE.fullmatch(name)) and (
            value := _VALUE.match(text, found.end())
        ):
            shown.append(text[position : found.end()])
            position = value.end()
    return REDACTED.join([*shown, text[position:]])


def printable(text: str) -> str:
    """Spell out each control character but the line break and the tab."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
