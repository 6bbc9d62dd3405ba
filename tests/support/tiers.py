"""Which tests are quick, and the order in which the others start.

A test is marked `process` by its fixtures or its file, and `slow` by the list below. Either mark
may be written on a test too. `--quick` runs the tests that have neither, and `--in-process`
the slow ones as well.
"""

import os
import subprocess

import pytest

PROCESS_FIXTURES = {"site", "private_server", "cluster", "pooled", "browser"}
# These cost seconds to set up, so all tests that share one of them go to one process.
SHARED_FIXTURES = {"browser", "cluster", "migrated_server"}

# Each entry is the start of a test's id, without `tests/`.
PROCESS = (
    "scripts/test_binaries.py",
    "scripts/test_development_server.py",
    "scripts/test_private_server.py",
    "soak/test_leftovers.py",
    "soak/test_soak.py",
    "test_demo.py",
    "test_install.py",
    "upgrade/test_upgrade.py",
)
# Large volumes, random searches, and walks through every page.
SLOW = (
    "workflows/test_after.py::test_wide_fan_in",
    "workflows/test_random_graphs.py",
    "dashboard/test_lists.py::test_nonsense_in_any_parameter",
    "dashboard/test_lists.py::test_number_of_queries",
    "dashboard/test_pages.py::test_pages_and_actions_on_jobs_never_import",
    "dashboard/test_projects.py",
    "dashboard/test_translations.py::test_every_page",
    "dashboard/test_users_text.py::test_large_payloads",
    "dashboard/test_users_text.py::test_markup_in_anything",
    "docs/test_features.py::test_examples_of_tasks_run",
    "events/test_outbox.py::test_large_events",
    "insight/test_reasons_match_claims.py",
    "limits/test_concurrency_cost.py",
    "limits/test_concurrency_races.py",
    "limits/test_model.py",
    "recurring/test_ticks.py::test_plans_agree",
    "store/test_cost.py",
    "streams/test_delivery.py",
)
# At the end of a run, one of these would keep a process busy while the others have nothing to do.
LONGEST = (
    "upgrade/",
    "test_install.py",
    "test_wagtail.py",
    "soak/test_soak.py",
    "test_demo.py",
    "scripts/",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out `process` and `slow` tests")
    parser.addoption("--in-process", action="store_true", help="leave out `process` tests")


def pytest_itemcollected(item):
    if PROCESS_FIXTURES.intersection(item.fixturenames) or _is_among(item, PROCESS):
        item.add_marker("process")
    elif _is_among(item, SLOW):
        item.add_marker("slow")
    if not item.get_closest_marker("xdist_group"):
        if _is_among(item, "upgrade/test_upgrade.py"):
            # Two processes would install the released commit into one folder at once.
            item.add_marker(pytest.mark.xdist_group("upgrade"))
        for fixture in SHARED_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(fixture))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    unwanted = {"process"} if config.getoption("in_process") else set()
    if config.getoption("quick"):
        unwanted = {"process", "slow"}
    wanted, left_out = [], []
    for item in items:
        (left_out if any(map(item.get_closest_marker, unwanted)) else wanted).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = sorted(wanted, key=_is_longest, reverse=True)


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


def _is_longest(item):
    return bool(item.get_closest_marker("process")) and _is_among(item, LONGEST)


def _is_among(item, beginnings):
    return item.nodeid.removeprefix("tests/").startswith(beginnings)
