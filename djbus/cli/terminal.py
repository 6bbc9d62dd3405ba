"""All that a subcommand prints or asks. Text is never markup, and control characters never raw.

Answers go to stdout; questions, progress and remarks to stderr, so a pipe gets only answers.
"""

import getpass
import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rich import progress
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from djbus.cli import columns
from djbus.cli.exits import Exit
from djbus.insight.base.shapes import plain
from djbus.insight.base.wording import say
from djbus.insight.health import holdups
from djbus.insight.health.shapes import activity_entry
from djbus.models import Activity
from djbus.runtime.logs import printable

_COLOURS = {
    "good": "green",
    "active": "green",
    "warn": "yellow",
    "bad": "red",
    "quiet": "dim",
    "strong": "bold",
}
# A pipe or a file has no edge, and `grep` wants whole lines.
_ENDLESS = 100_000


class Toned(NamedTuple):
    text: object
    # "strong", or a tone of the dashboard's badges. Not every tone has a colour here.
    tone: str


def harmless(text: str, *, lines: bool = False) -> str:
    """The text with each control character spelled out. With `lines`, line breaks stay."""
    return "\n".join(map(printable, text.split("\n"))) if lines else printable(text)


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
            user = f"uid {os.getuid()}" if hasattr(os, "getuid") else "unknown"
        return f"{user}@{socket.gethostname()} (command line)"

    def answer(self, shape: object, show: Callable[[], object]) -> None:
        """Print `shape` with --json, and otherwise call `show`."""
        if self.wants_json:
            self.write(json.dumps(plain(shape), indent=2) + "\n")
        else:
            show()

    def write(self, text: str) -> None:
        """Print text as it is: not wrapped, and with no line end added."""
        self._out.out(self._text(text, lines=True), end="")

    def say(self, *parts: object) -> None:
        """One paragraph, of parts that may be `Toned`. Only a plain `str` keeps its line breaks."""
        text = Text(" ").join(self._text(part, lines=isinstance(part, str)) for part in parts)
        self._print(text)

    def remark(self, text: object) -> None:
        if text:
            self._err.print(self._text(Toned(text, "quiet")), soft_wrap=not self._err.is_terminal)

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[object]], *, notes: bool = False
    ) -> None:
        """A heading that starts with ">" aligns its column to the right. Nothing is cut off.

        With `notes` the last column has sentences, which go below their rows if room is short.
        """
        titles = [self._text(Toned(one.removeprefix(">"), "strong")) for one in headings]
        cells = [[self._text(cell) for cell in row] for row in rows]
        to_right = [one.startswith(">") for one in headings]
        for part in columns.headed(titles, cells, to_right, self._out.width, notes=notes):
            self._print(part)

    def grid(self, rows: Iterable[Sequence[object]]) -> None:
        """Columns with no headings. Long cells wrap."""
        grid = Table.grid(padding=(0, 2))
        for row in rows:
            grid.add_row(*map(self._text, row))
        for column in grid.columns:
            column.overflow = "fold"
        if grid.rows:
            self._print(grid)

    def facts(self, found: Mapping[str, object]) -> None:
        """A name and a value on each line. Empty values are left out."""
        self.grid([Toned(name, "quiet"), one] for name, one in found.items() if one)

    def section(self, title: object, text: str | None) -> None:
        """Text under a title. It is not wrapped, so that it can be copied."""
        if text:
            self.say()
            self.say(Toned(title, "strong"))
            self.write("".join(f"  {line}\n" for line in text.rstrip("\n").split("\n")))

    def report(self, *entries: Activity | None, otherwise: object = "") -> None:
        """Say what was done, in the words of Activity, or else `otherwise`."""
        done = [activity_entry(entry) for entry in entries if entry]
        text = say("%(text)s", text=" ".join(str(one["text"]) for one in done) or otherwise)
        self.answer({"text": text, "done": done}, lambda: self.say(text))
        for entry in filter(None, entries):
            self.remark(holdups.after(entry))

    def confirm(self, question: object) -> None:
        """Returns only after a yes."""
        if self._yes:
            return
        if not (self._stdin and self._stdin.isatty()):
            raise Exit.REFUSED.error(f"{question} There is no terminal to ask at: pass --yes.")
        try:
            self._err.print(self._text(f"{question} [y/N] "), end="", soft_wrap=True)
            reply = self._stdin.readline()
        except KeyboardInterrupt:
            self._err.line()
            raise Exit.INTERRUPTED.error("Nothing was done.") from None
        if not reply:
            self._err.line()
        if reply.strip().lower() not in ("y", "yes"):
            raise Exit.REFUSED.error("Nothing was done.")

    def ask_secret(self, name: str) -> str:
        """Ask for a value without showing it. Without a terminal, the answer is empty."""
        if not (self._stdin and self._stdin.isatty()):
            return ""
        try:
            return getpass.getpass(f"{name}: ")
        except EOFError:
            return ""

    def read(self) -> str:
        return str(self._stdin.read())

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

    def _print(self, what: RenderableType) -> None:
        for segments in self._out.render_lines(what, pad=False):
            line = Text.assemble(*((one.text, one.style or "") for one in segments))
            line.rstrip()
            self._out.print(line, soft_wrap=True)

    def _text(self, part: object, *, lines: bool = False) -> Text:
        value, tone = part if isinstance(part, Toned) else (part, "")
        text = harmless("" if value is None else str(value), lines=lines)
        encoding = self._out.encoding
        return Text(
            text.encode(encoding, "backslashreplace").decode(encoding), _COLOURS.get(tone, "")
        )


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """After `| head` has left, the command goes on, so that its exit code is still right."""
        self.quiet = True
        # Python flushes what is left as it exits.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


def _console(stream: Any, options: Mapping[str, Any]) -> Console:
    console = _Console(
        file=stream,
        markup=False,
        emoji=False,
        highlight=False,
        force_terminal=options.get("force_color") or None,
        color_system=None if options.get("no_color") else "auto",
    )
    if not console.is_terminal and not os.environ.get("COLUMNS", "").isdigit():
        console.width = _ENDLESS
    return console
