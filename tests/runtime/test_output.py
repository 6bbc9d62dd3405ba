import re

from django.db import connection

from djbus import conf
from djbus.runtime import banner
from djbus.runtime.process.spawn import ChildConfig
from tests.project.tasks import fail, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database


def lines_about(job, host):
    return [line for line in host.log.splitlines() if re.search(rf"\bjob {job.id}\b", line, re.I)]


def test_banner_names_the_revision_the_database_and_the_groups_but_no_secret(runbus):
    entry = default_database(OPTIONS={"sslpassword": "key-secret"})
    entry["PASSWORD"] = entry["PASSWORD"] or "database-secret"
    options = {"REVISION": "4f2a9c1", "WORKERS": {"render": {"queues": ["pdf", "report-*"]}}}

    host = runbus("--burst", "-v", 3, DATABASES={"default": entry}, DJBUS=options)

    assert host.wait() == 0
    for fact in ("4f2a9c1", entry["NAME"], "render", "pdf", "report-*"):
        assert host.output.count(fact) == 1, fact
    for secret in ("database-secret", f":{entry['PASSWORD']}@", "key-secret", "only-for-tests"):
        assert secret not in host.output + host.log


def test_banner_names_each_group_that_has_a_drain_of_its_own(db, settings):
    groups = {"render": {"drain": 600}, "mail": {}, "pings": {"drain": 0}}
    settings.DJBUS = {"DRAIN": 7, "WORKERS": groups}
    connection.ensure_connection()
    config = ChildConfig((), conf.current(), {}, "public", "", verbosity=1, host_lock=-1)

    assert "drain 7 s (render: 600 s, pings: 0 s)\n" in banner.compose(config, None, None)


def test_failures_are_logged_with_job_task_attempt_and_duration(runbus):
    doomed = fail.using(max_attempts=2, backoff=0).enqueue("doomed")
    fine = mark.enqueue("fine")

    host = runbus(WORKERS_ONLY, "--burst")

    assert host.wait() == 0
    assert lines_about(fine, host) == []
    lines = lines_about(doomed, host)
    assert len(lines) == 2
    for attempt, line in enumerate(lines, 1):
        assert "tests.project.tasks.fail" in line
        assert f"attempt {attempt}" in line
        assert re.search(r"\d ?m?s\b", line)
    assert "doomed failed" in host.log
    assert "raise ConnectionError" in host.log


def test_successes_are_logged_at_verbosity_two(runbus):
    job = mark.enqueue("fine")

    host = runbus(WORKERS_ONLY, "--burst", "-v", 2)

    assert host.wait() == 0
    [line] = lines_about(job, host)
    assert "tests.project.tasks.mark" in line
    assert re.search(r"\d ?m?s\b", line)


def test_project_that_handles_the_logs_itself_gets_each_line_once(runbus):
    job = fail.using(max_attempts=1).enqueue("doomed")
    config = {
        "version": 1,
        "formatters": {"own": {"format": "OWN {name} {message}", "style": "{"}},
        "handlers": {"own": {"class": "logging.StreamHandler", "formatter": "own"}},
        "root": {"handlers": ["own"], "level": "INFO"},
    }

    host = runbus(WORKERS_ONLY, "--burst", LOGGING=config)

    assert host.wait() == 0
    [line] = lines_about(job, host)
    assert line.startswith("OWN djbus")
