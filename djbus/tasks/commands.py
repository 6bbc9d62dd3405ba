"""A management command as a task, whose result is what it prints."""

import argparse
import codecs
import io
import os
import re
import selectors
import shlex
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

from django.core import management
from django.core.management.base import BaseCommand, CommandError

from djbus import conf
from djbus.conf import values
from djbus.tasks.definition import Task, undeclared
from djbus.tasks.logs.capture import listen_to
from djbus.tasks.serialization.errors import storable

LONGEST_OUTPUT = 20_000
# One read of this many bytes empties a pipe.
_LARGEST_PIPE = 2**20
_LAUNCHER = re.compile(r"(.*/)?(python[\d.]*|manage\.py|django-admin)")
_CONTINUATION = re.compile(r"\\\r?\n")
_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", ">>", "2>&1")


def words_of(line: object) -> list[str]:
    """A command line as a shell would split it, less any `python manage.py`."""
    try:
        words = shlex.split(_CONTINUATION.sub("", line)) if isinstance(line, str) else line
    except ValueError as error:
        raise ValueError(f"cannot be split into words ({error})") from None
    if not isinstance(words, list | tuple):
        raise values.refusal("a management command line", line)
    if isinstance(line, str) and (operator := _shell_operator(line)):
        raise ValueError(f"has {operator!r}, but no shell runs it; give each command its own entry")
    for index, word in enumerate(words):
        if not _LAUNCHER.fullmatch(str(word)):
            return list(map(str, words[index:]))
    raise values.refusal("a management command line", line)


def _shell_operator(line: str) -> str | None:
    """Find an unquoted shell operator, which a command could mistake for an argument."""
    bare = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "_", line)
    return next((word for word in bare.split() if word in _SHELL_OPERATORS), None)


def check(words: Sequence[str], options: Mapping[str, object]) -> None:
    """Raise a ValueError that completes the sentence "<entry> ..." if it could never run."""
    name, known = words[0], management.get_commands()
    if name not in known:
        raise ValueError(f"names no management command: {name!r}. {values.suggestion(name, known)}")
    try:
        home: Any = known[name]
        command = (
            home if isinstance(home, BaseCommand) else management.load_command_class(home, name)
        )
        parser = command.create_parser("", name)
    except Exception as error:
        raise ValueError(f"names the command {name!r}, which cannot be loaded: {error}") from error
    names = _relax(parser, options) | {*command.base_stealth_options, *command.stealth_options}
    if unknown := sorted(set(options) - names):
        raise ValueError(f"has arguments that do not fit {name}: it has no option {unknown[0]!r}")
    try:
        with _captured(0):
            parser.parse_args(words[1:])
    except (CommandError, SystemExit) as error:
        why = str(error).removeprefix("Error: ") if isinstance(error, CommandError) else "it exits"
        raise ValueError(f"has arguments that do not fit {name}: {why}") from None


def _relax(parser: argparse.ArgumentParser, options: Mapping[str, object]) -> set[str]:
    """Turn off conversions, which may open files or query. Gives the names of the options."""
    names = set()
    for action in parser._actions:
        own = {action.dest, *(one.lstrip("-").replace("-", "_") for one in action.option_strings)}
        names |= own
        if own & set(options):
            action.required = False
            for group in parser._mutually_exclusive_groups:
                group.required &= action not in group._group_actions
        if isinstance(action, argparse._SubParsersAction):
            names.update(*(_relax(inner, options) for inner in action.choices.values()))
        elif action.type not in (None, str, int, float):
            action.type = action.choices = None
    return names


def _run_command(name: str, /, *args: str, **options: Any) -> str:
    # JSON takes up to six bytes for a character.
    with _captured(min(LONGEST_OUTPUT, conf.current().max_payload // 7)) as printed:
        if not options.get("force_color") and "--force-color" not in args:
            options["no_color"] = True
        try:
            with listen_to(printed, "stdout"):
                _call_command(name, *args, **{"stdout": printed, "stderr": printed, **options})
        except Exception as error:
            if text := printed.excerpt.text():
                error.add_note(f"The command's output:\n{text}")
            raise
    return printed.excerpt.text()


def _call_command(name: str, /, *args: str, **options: Any) -> None:
    try:
        management.call_command(name, *args, **options)
    except SystemExit as ending:
        if ending.code:
            how = " with status" if isinstance(ending.code, int) else ":"
            raise CommandError(f"{name} exited{how} {ending.code}") from ending


class _Excerpt(io.BufferedIOBase):
    """Keeps the start and the end of what is written, and counts what it drops between them."""

    name = "<stdout>"

    def __init__(self, longest: int) -> None:
        self._half = max(longest // 2 - 20, 0)
        self._start = self._end = ""
        self._dropped = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._reading: int | None = None
        self._writing: int | None = None
        self._is_finished = False
        # A command may hand its `stdout` to threads of its own.
        self._lock = threading.RLock()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        written = bytes(memoryview(data))
        with self._lock:
            # What a subprocess has already printed comes first.
            self._read_pipe()
            self._keep(written)
        return len(written)

    def fileno(self) -> int:
        """Give a pipe for a subprocess. A file would need a writable disk, and could fill it."""
        with self._lock:
            if self._is_finished:
                raise io.UnsupportedOperation("The command has ended.")
            if self._writing is None:
                self._reading, self._writing = os.pipe()
                os.set_blocking(self._reading, False)
                threading.Thread(target=self._follow, args=[self._reading], daemon=True).start()
            return self._writing

    def close(self) -> None:
        """Stay open, since a text wrapper that a command makes closes its buffer when freed."""

    def finish(self) -> None:
        with self._lock:
            self._is_finished = True
            if self._writing is not None:
                os.close(self._writing)

    def text(self) -> str:
        with self._lock:
            self._read_pipe()
            gap = f" [... {self._dropped:,} characters ...] " * bool(self._dropped and self._half)
            whole = self._start + gap + self._end
        return storable(whole, len(whole))

    def _keep(self, data: bytes) -> None:
        text, room = self._decoder.decode(data), self._half - len(self._start)
        self._start += text[:room]
        self._end += text[room:]
        if (excess := len(self._end) - self._half) > 0:
            self._end, self._dropped = self._end[excess:], self._dropped + excess

    def _read_pipe(self) -> bool:
        """Keep what the pipe holds, and say whether more may come."""
        if self._reading is None:
            return False
        try:
            data = os.read(self._reading, _LARGEST_PIPE)
        except BlockingIOError:
            return True
        self._keep(data)
        return bool(data)

    def _follow(self, reading: int) -> None:
        """Empty the pipe until its last writer has gone, so that no subprocess waits on it."""
        with selectors.DefaultSelector() as selector:
            selector.register(reading, selectors.EVENT_READ)
            while self._reading is not None:
                selector.select()
                with self._lock:
                    if not self._read_pipe():
                        self._reading = None
        os.close(reading)


class _Output(io.TextIOWrapper):
    """A command's standard output, with the buffer, encoding and descriptor of a real one."""

    def __init__(self, longest: int) -> None:
        self.excerpt = _Excerpt(longest)
        super().__init__(self.excerpt, "utf-8", "backslashreplace", "\n", write_through=True)


_current: ContextVar[_Output | None] = ContextVar("djbus_output", default=None)
_lock = threading.Lock()
_captures: list[_Output] = []


class _Switch:
    """Stands in for sys.stdout or sys.stderr while the output of any thread is being captured."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return (_current.get() or self.stream).write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(_current.get() or self.stream, name)


# Never freed: `print` in another thread uses sys.stdout without holding a reference to it.
_switches = {"stdout": _Switch(sys.stdout), "stderr": _Switch(sys.stderr)}


@contextmanager
def _captured(longest: int) -> Iterator[_Output]:
    """Keep what this job prints apart from what the other threads of its process print."""
    output = _Output(longest)
    token = _current.set(output)
    with _lock:
        _captures.append(output)
        for name, switch in _switches.items() if len(_captures) == 1 else ():
            if getattr(sys, name) is not switch:
                switch.stream = getattr(sys, name)
                setattr(sys, name, switch)
    try:
        yield output
    finally:
        _current.reset(token)
        with _lock:
            _captures.remove(output)
            for name, switch in () if _captures else _switches.items():
                if getattr(sys, name) is switch:
                    setattr(sys, name, switch.stream)
        output.excerpt.finish()


_run_command.__name__ = _run_command.__qualname__ = "run_command"
# Not through the decorator, since a project's TASKS may not allow the default queue.
run_command: Task[..., str] = undeclared(Task, func=_run_command, labels={"command": "{name}"})
