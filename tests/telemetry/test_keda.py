"""Prometheus's own engine runs the manual's KEDA queries over a scrape of real rows."""

import json
import re
import shutil
import subprocess

import pytest

from djbus.models import Queue
from tests.dashboard import rows
from tests.telemetry.scrapes import Scrape
from tests.telemetry.test_metrics import PAGE

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.process,
    pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool"),
]


def case(name, samples, *, wait, running):
    """Each query must give one figure, or none for None, though two pods report each sample."""
    series = []
    for sample in samples:
        for pod in "ab":
            pairs = (sample.labels | {"instance": pod}).items()
            labels = ",".join(f'{key}="{value}"' for key, value in pairs)
            series.append({"series": f"{sample.name}{{{labels}}}", "values": f"{sample.value:f}"})
    queries = re.findall(r"query: \|\n(.*?)\n +threshold:", PAGE, re.DOTALL)
    checks = [
        {"expr": query, "exp_samples": [] if value is None else [{"labels": "{}", "value": value}]}
        for query, value in zip(queries, (wait, running), strict=True)
    ]
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": checks}


def test_queries_give_the_wait_and_the_running_jobs(tmp_path):
    cases = [
        case("database down", [], wait=None, running=None),
        case("no job ever", Scrape().samples, wait=0, running=0),
    ]

    worker = rows.process()
    for queue, many in (("default", 2), ("mail", 3), ("pdf", 4)):
        rows.jobs(many, "running", queue=queue, process=worker.id)
    rows.job("blocked", rate="api")
    cases.append(case("busy, and nothing waits", Scrape().samples, wait=0, running=5))

    for queue, minutes in (("default", 1), ("mail", 60), ("pdf", 90)):
        rows.job(queue=queue, run_at=rows.ago(minutes=minutes))
    Queue.objects.create(name="mail", paused_at=rows.ago())
    scrape = Scrape()
    wait = scrape("oldest_job_seconds", queue="default", state="ready")
    assert wait > 0
    cases.append(case("a backlog beside a pause", scrape.samples, wait=round(wait, 6), running=5))

    (file := tmp_path / "keda.yaml").write_text(json.dumps({"tests": cases}))
    ran = subprocess.run(["promtool", "test", "rules", file], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
