"""The pytest plugin of both sides. It takes a shard of the tests, and notes their outcomes."""

import os
from pathlib import Path

import pytest

from benchmarks.celery_suite import outcomes


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    shard, shards = map(int, os.environ["SUITE_SHARD"].split("/"))
    items[:] = items[shard::shards]
    for item in items:
        # The tests' own marks allow five minutes, and would outrank the option.
        item.add_marker(pytest.mark.timeout(config.getoption("timeout")), append=False)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.skipped and hasattr(report, "wasxfail"):
        outcome = outcomes.Outcome("xfailed", report.wasxfail)
    elif isinstance(report.longrepr, tuple):
        outcome = outcomes.Outcome("skipped", report.longrepr[2])
    elif report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        reason = crash.message if crash else report.longreprtext
        outcome = outcomes.Outcome("failed", reason.partition("\n")[0])
    elif report.when == "call":
        outcome = outcomes.Outcome("passed")
    else:
        return
    test = report.nodeid.removeprefix("t/integration/")
    outcomes.append(Path(os.environ["SUITE_OUTCOMES"]), test, outcome)
