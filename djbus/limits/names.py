"""Keys as they are stored: the kind, a colon, and the key's text, as in "concurrency:shop:7".

The four limits have the kinds "unique", "concurrency", "rate" and "order". There are three more:

- A "fair" key names who a job shares its queue's threads as.
- The jobs of a paused task wait on "task:<path>".
- Jobs that have both a concurrency key and a rate key wait on the "line" of that pair. Only the
  line's leader waits on one of the two keys. Otherwise the whole backlog would have to move each
  time that the other key became the scarce one.
"""

import hashlib
import re

SHOWN_KINDS = ("unique", "concurrency", "rate", "order", "fair")
_LONGEST = 200
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def of(kind: str, text: str) -> str:
    """The stored key. A long or unprintable text is cut, and ends in a hash to keep it distinct."""
    if len(text) > _LONGEST or _UNPRINTABLE.search(text) or text != text.strip():
        start = _UNPRINTABLE.sub("\ufffd", text[: _LONGEST - 33])
        text = f"{start}…{digest(text)}"
    return f"{kind}:{text}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def of_task(path: str) -> str:
    return f"task:{path}"


def of_line(concurrency: str, rate: str) -> str:
    return f"line:{concurrency}\t{rate}"


def split(name: str) -> tuple[str, str]:
    kind, _, text = name.partition(":")
    return kind, text
