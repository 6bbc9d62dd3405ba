"""Which tests are quick, and the order in which the others start.

A test is marked `process` by its fixtures or its file, and `slow` by the list below. Either mark
may be written on a test too. `--quick` runs the tests that have neither.
"""

import os
import subprocess

import pytest

PROCESS_FIXTURES = {"site", "private_server", "cluster", "pooled", "browser"}

# Each entry is the start of a test's id, without `tests/`.
PROCESS = (
    "scripts/",
    "soak/test_leftovers.py",
    "soak/test_soak.py",
    "test_demo.py",
    "test_install.py",
    "upgrade/",
)
SLOW = ()
# At the end of a run, one of these would keep a process busy while the others have nothing to do.
LONGEST = ("upgrade/", "browser/", "soak/test_soak.py", "test_install.py", "test_demo.py")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out `process` and `slow` tests")


def pytest_itemcollected(item):
    if PROCESS_FIXTURES.intersection(item.fixturenames) or _is_among(item, PROCESS):
        item.add_marker("process")
    elif _is_among(item, SLOW):
        item.add_marker("slow")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    items.sort(key=lambda item: not _is_among(item, LONGEST))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Fails a test that starts a process without the mark, so that the quick tier stays quick."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("process"):
            patch.setattr(subprocess.Popen, "__init__", _start_only_git)
            patch.setattr(os, "fork", _refuse_process)
        return (yield)


def _start_only_git(process, args, *others, _start=subprocess.Popen.__init__, **options):
    """djbus itself asks git for the revision, which takes a moment."""
    __tracebackhide__ = True
    if args[0] != "git":
        _refuse_process()
    _start(process, args, *others, **options)


def _refuse_process():
    __tracebackhide__ = True
    pytest.fail("This test starts a process. Mark it with `@pytest.mark.process`.")


def _is_among(item, beginnings):
    return item.nodeid.removeprefix("tests/").startswith(beginnings)


def _is_quick(item):
    return not (item.get_closest_marker("process") or item.get_closest_marker("slow"))
