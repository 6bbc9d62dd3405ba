import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core import management
from django.core.management.base import BaseCommand, CommandError

from djbus import testing
from djbus.exceptions import PayloadError
from djbus.models import DeadJob
from djbus.operations import edits, steps
from djbus.tasks import commands
from djbus.tasks.commands import run_command


@pytest.fixture
def define(monkeypatch):
    """Makes a function the `handle` of the management command "sample"."""

    def define(function):
        class Command(BaseCommand):
            handle = function

            def add_arguments(self, parser):
                parser.add_argument("words", nargs="*")
                parser.add_argument("--name")

        monkeypatch.setattr(management, "get_commands", lambda: {"sample": "tests"})
        monkeypatch.setattr(management, "load_command_class", lambda app, name: Command())

    return define


def run(*args, **options):
    result = run_command.using(max_attempts=1).enqueue("sample", *args, **options)
    testing.drain(raise_errors=False)
    result.refresh()
    return result


def test_all_that_a_command_prints_is_its_result(db, define, capsys):
    @define
    def handle(self, words, name, **options):
        self.stdout.write(self.style.SUCCESS(f"{words} {name}"))
        print("printed")
        self.stderr.write("warned")
        sys.stderr.writelines(["li", "nes\n"])
        return "returned"

    streams = sys.stdout, sys.stderr

    assert run("a b", name="x").return_value == "['a b'] x\nprinted\nwarned\nlines\nreturned\n"
    assert (sys.stdout, sys.stderr) == streams
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("max_payload", [1_048_576, 2000])
@pytest.mark.parametrize("filler", ["x", "\0", "\x1b", "\ud800", "😀"], ids=ascii)
def test_long_output_keeps_both_ends_and_can_always_be_stored(
    db, define, settings, max_payload, filler
):
    settings.DJBUS = {"MAX_PAYLOAD": max_payload}
    define(lambda self, **options: f"first{filler * 100_000}last")

    kept = run().return_value

    assert kept.startswith("first")
    assert kept.endswith("last\n")
    assert " characters ...] " in kept
    assert kept.count(filler) <= commands.LONGEST_OUTPUT


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (CommandError("no such shop"), "no such shop"),
        (SystemExit(3), "sample exited with status 3"),
        (SystemExit("no such shop"), "sample exited: no such shop"),
    ],
)
def test_failure_is_recorded_with_the_output_so_far(db, define, error, message):
    @define
    def handle(self, **options):
        print("half", "way")
        raise error

    [failure] = run().errors

    assert failure.exception_class is CommandError
    assert f"{message}\nThe command's output:\nhalf way" in failure.traceback


def test_editing_a_dead_job_can_change_the_arguments_but_not_the_command(db, define):
    define(lambda self, words, **options: words[0])
    result = run()
    job = int(result.id)
    # As middleware may.
    DeadJob.objects.update(labels={"command": "check"})

    for payload in ('[["check"],{}]', '[[],{"name":"sample"}]', '[[["sample"]],{}]'):
        with pytest.raises(PayloadError, match='must start with "sample"'):
            edits.with_keys(job, payload)

    steps.redrive([job], edit=edits.with_keys(job, '[["sample","mended"],{}]'))
    testing.drain()
    result.refresh()
    assert result.return_value == "mended\n"


def test_exit_with_status_0_is_a_success(db, define):
    define(lambda self, **options: sys.exit(print("nothing to do") or 0))

    assert run().return_value == "nothing to do\n"


def test_commands_on_two_threads_keep_their_output_apart_from_each_other_and_the_rest(
    define, capsys
):
    together = threading.Barrier(3, timeout=40)

    def speak(word):
        for _ in range(50):
            together.wait()
            print(word)
        together.wait()

    define(lambda self, words, **options: speak(words[0]))
    with ThreadPoolExecutor(2) as pool:
        results = [pool.submit(run_command.func, "sample", word) for word in "ab"]
        speak("bystander")

    assert [result.result() for result in results] == ["a\n" * 50, "b\n" * 50]
    assert capsys.readouterr().out == "bystander\n" * 50


def test_sign_of_a_shell_is_a_plain_word_in_quotes():
    assert commands.words_of("""sample '|' "a \\" > b" \\;""") == ["sample", "|", 'a " > b', ";"]


@pytest.mark.process
def test_output_has_a_buffer_an_encoding_and_a_descriptor(define):
    @define
    def handle(self, **options):
        self.stdout.buffer.write("é ".encode(self.stdout.encoding))
        sys.stdout.buffer.write(b"\xff ")
        subprocess.run(["echo", "child"], stdout=self.stdout, check=True)
        print("between")
        subprocess.run(["seq", "100000"], stdout=sys.stdout, check=True)
        self.stdout.write("last")

    kept = run_command.func("sample")

    assert kept.startswith("é \ufffd child\nbetween\n1\n2\n")
    assert kept.endswith("\n100000\nlast\n")


@pytest.mark.process
def test_command_does_not_wait_for_a_subprocess_that_outlives_it(define):
    children = []
    define(
        lambda self, **options: children.append(
            subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=self.stdout)
        )
    )

    assert run_command.func("sample") == ""
    children[0].communicate(b"late")
    assert children[0].returncode == 0
