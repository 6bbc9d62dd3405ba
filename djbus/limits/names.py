"""Keys as they are stored: the kind, a colon, and the key's text, as in "concurrency:shop:7".

Beside the four limits there are two more kinds. The jobs of a paused task wait on "task:<path>".
And of the jobs that have both a concurrency and a rate key, all but the first few wait on a
"line" of that pair, or the whole backlog would move each time that the other key became the
scarce one.
"""

import hashlib
import re

SHOWN_KINDS = ("unique", "concurrency", "rate", "order")
_LONGEST = 200
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def of(kind: str, text: str) -> str:
    """A text that is long or not printable is cut, and a hash of the whole keeps it apart."""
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
