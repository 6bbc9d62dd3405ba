"""All that a subcommand prints or asks. Text is never markup, and control characters never raw.

Answers go to stdout; questions, progress and remarks to stderr, so a pipe gets only answers.
"""

import getpass
import json
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from rich import progress
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from djbus.cli.exits import Exit
from djbus.insight.shapes import plain

# Controls, lone surrogates, line separators, and what turns the direction of writing.
_HARMFUL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "quiet": "dim", "strong": "bold"}
# A pipe or a file has no edge, and `grep` wants whole lines.
_ENDLESS = 100_000


class Toned(NamedTuple):
    text: object
    # "good", "warn", "bad", "quiet" or "strong".
    tone: str


def harmless(text: str, *, lines: bool = False) -> str:
    """With each control character spelled out. With `lines`, line breaks stay."""
    kept = "\n" if lines else ""
    return _HARMFUL.sub(lambda one: one[0] if one[0] == kept else ascii(one[0])[1:-1], text)


class Terminal:
    def __init__(self, stdin: Any, out: Any, err: Any, options: Mapping[str, Any]) -> None:
        self.wants_json = bool(options.get("json"))
        self._stdin, self._yes = stdin, bool(options.get("yes"))
        self._out, self._err = _console(out, options), _console(err, options)

    @property
    def operator(self) -> str:
        """Who acts, for the record under Activity."""
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = f"uid {os.getuid()}"
        return f"{user}@{socket.gethostname()} (command line)"

    def answer(self, shape: object, show: Callable[[], object]) -> None:
        """`shape` with --json, else whatever `show` prints."""
        if self.wants_json:
            self.write(json.dumps(plain(shape), indent=2) + "\n")
        else:
            show()

    def write(self, text: str) -> None:
        """As it is: not wrapped, and with no line end added."""
        self._out.out(self._text(text, lines=True), end="")

    def say(self, *parts: object, indent: int = 0) -> None:
        """One paragraph, of parts that may be `Toned`."""
        text = Text(" ").join(self._text(part, lines=True) for part in parts)
        self._print(Padding(text, (0, 0, 0, indent), expand=False) if indent else text)

    def remark(self, text: object) -> None:
        self._err.print(self._text(Toned(text, "quiet"), lines=True), soft_wrap=True)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """A heading that starts with ">" aligns its column to the right. Nothing is cut off."""
        table = Table(box=None, pad_edge=False, show_header=any(headings), header_style="bold")
        cells = [[self._text(cell) for cell in row] for row in rows]
        for index, heading in enumerate(headings):
            title = self._text(heading.removeprefix(">"))
            widest = max([title.cell_len, *(row[index].cell_len for row in cells)])
            justify: Any = "right" if heading.startswith(">") else "left"
            table.add_column(title, justify=justify, overflow="fold", no_wrap=widest <= 12)
        for row in cells:
            table.add_row(*row)
        self._print(table)

    def confirm(self, question: object) -> None:
        """Returns only after a yes."""
        if self._yes:
            return
        if not (self._stdin and self._stdin.isatty()):
            raise Exit.REFUSED.error(f"{question} There is no terminal to ask at: pass --yes.")
        self._err.print(self._text(f"{question} [y/N] "), end="", soft_wrap=True)
        if self._stdin.readline().strip().lower() not in ("y", "yes"):
            raise Exit.REFUSED.error("Nothing was done.")

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        """Gives a function that moves the bar on by so many. Only a terminal shows the bar."""
        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=self._err,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._err.is_terminal,
        )
        task = bar.add_task(harmless(label), total=total)
        with bar:
            yield lambda done: bar.advance(task, done)

    def _print(self, what: Text | Table | Padding) -> None:
        for segments in self._out.render_lines(what, pad=False):
            line = Text.assemble(*((one.text, one.style or "") for one in segments))
            line.rstrip()
            self._out.print(line, soft_wrap=True)

    def _text(self, part: object, *, lines: bool = False) -> Text:
        value, style = (part.text, _COLOURS[part.tone]) if isinstance(part, Toned) else (part, "")
        text = harmless("" if value is None else str(value), lines=lines)
        encoding = self._out.encoding
        return Text(text.encode(encoding, "backslashreplace").decode(encoding), style)


def _console(stream: Any, options: Mapping[str, Any]) -> Console:
    console = Console(
        file=stream,
        markup=False,
        emoji=False,
        highlight=False,
        force_terminal=options.get("force_color") or None,
        color_system=None if options.get("no_color") else "auto",
    )
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _ENDLESS
    return console
