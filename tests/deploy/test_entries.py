import pytest
from django.core import checks

from djbus.runtime import manifest
from tests.deploy.fleet import mark

NOOP = "tests.project.tasks.noop"


@pytest.fixture
def declare(settings):
    """Gives the checks' messages, and the keys that `runbus` would run."""

    def declare(tasks):
        settings.DJBUS = {"DEPLOY_TASKS": tasks}
        found = [one for one in checks.run_checks(tags=["djbus"]) if one.id != "djbus.W004"]
        return found, [one.key for one in manifest.read().declared if one.kind == "deploy"]

    return declare


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ({"task": NOOP, "command": "check"}, 'both "task" and "command"'),
        ({}, 'neither "task" nor "command"'),
        (NOOP, "must be a dict"),
        (mark("x", version=""), "not blank"),
        (mark("x", version=" \t"), "not blank"),
        (mark("x", version=True), "not True"),
        (mark("x", verison=2), "Did you mean 'version'?"),
        (mark("x", every_deploy="always"), "True or False"),
        ({"task": "tests.project.tasks.nope"}, "does not exist"),
        ({"task": "no.such.module"}, "cannot be imported"),
        ({"task": "os.getcwd"}, "is not a task"),
        ({"task": NOOP, "args": [1]}, "too many positional arguments"),
        (mark("x", kwargs={"second": 1}), "unexpected keyword argument 'second'"),
        ({"task": "tests.project.tasks.mark"}, "missing a required argument: 'name'"),
        (mark(object()), "cannot be enqueued"),
        (mark("x", args=5), "must be a list"),
        (mark("x", priority=101), "from -100 to 100"),
        (mark("x", expires="soon"), "seconds or a timedelta"),
        ({"command": "clearsession"}, "Did you mean 'clearsessions'?"),
        ({"command": "python manage.py"}, "a management command line"),
        ({"command": "check 'auth"}, "No closing quotation"),
        ({"command": "check --deploi"}, "unrecognized arguments: --deploi"),
        ({"command": "check --help"}, "it exits"),
        ({"command": "check", "kwargs": {"deploi": True}}, "no option 'deploi'"),
        ({"command": "check && clearsessions"}, "no shell runs it"),
        ({"command": "sqlmigrate"}, "required: app_label"),
        (mark("x", after="bad"), "bad -> bad"),
        (mark("x", after="god"), "Did you mean 'good'?"),
    ],
)
def test_invalid_entry_is_a_warning_that_names_it_and_the_others_run(declare, entry, advice):
    [message], keys = declare({"bad": entry, "good": mark("good")})

    assert (message.id, message.is_serious(), keys) == ("djbus.W007", False, ["good"])
    assert message.msg.startswith('DJBUS["DEPLOY_TASKS"]["bad"]')
    assert advice in message.msg


def test_cycle_is_spelt_out_and_what_comes_after_it_is_skipped_too(declare):
    after = {"a": "b", "b": "c", "c": "a", "d": "a", "e": "d", "f": []}
    messages, keys = declare({key: mark(key, after=other) for key, other in after.items()})

    assert keys == ["f"]
    assert sum("a -> b -> c -> a" in one.msg for one in messages) == 3
    assert messages[-1].msg.endswith("""["e"] comes after 'd', which is skipped.""")


@pytest.mark.parametrize("key", ["", 7, "a\0", "good "])
def test_unusable_or_repeated_key_is_a_warning(declare, key):
    [message], keys = declare({"good": mark("good"), key: mark("x")})

    assert (message.id, keys) == ("djbus.W007", ["good"])


def test_version_beside_every_deploy_is_a_warning_and_the_entry_runs(declare):
    [message], keys = declare({"a": mark("a", version=2, every_deploy=True)})

    assert (message.id, keys) == ("djbus.W008", ["a"])
    assert '["a"] has "every_deploy"' in message.msg


@pytest.mark.parametrize(
    "entry",
    [
        {"command": " check \\\n  auth\t--deploy\r\n"},
        {"command": "python3.13 /app/manage.py check auth --deploy"},
        {"command": "./manage.py check 'auth' \"--deploy\""},
        {"command": ["check", "auth"], "args": "--deploy", "task": None},
        {"command": "check", "args": ("auth", "--deploy"), "every_deploy": "false", "version": 1},
    ],
)
def test_ways_to_write_one_entry_mean_the_same(declare, entry):
    declare({"a": {"command": "check auth --deploy"}})
    plain = manifest.read()

    assert declare({" a ": entry}) == ([], ["a"])
    assert manifest.read() == plain
