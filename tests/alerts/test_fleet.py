from djbus.models import DeadJob, Notice
from tests.support.waiting import stays_true, wait_for
from tests.telemetry import traced


def test_burst_tells_of_its_deaths_and_a_later_fleet_retries_once(site, webhook):
    deployed = site(DJBUS={"ALERTS": {"to": webhook.url}, "LEASE": 2})
    for _ in range(30):
        traced.fail.using(max_attempts=1).enqueue()
    webhook.status = 503
    burst = deployed.runbus("--burst")
    assert burst.wait() == 0
    assert Notice.objects.get().error == "HTTP 503"

    webhook.status = 200
    hosts = [deployed.runbus("--queues", "other") for _ in range(2)]
    wait_for(lambda: webhook.of("dead_jobs"))
    DeadJob.objects.all().delete()
    wait_for(lambda: len(webhook.of("dead_jobs")) > 1)

    stays_true(lambda: [one["resolved"] for one in webhook.of("dead_jobs")] == [False, True], 1)
    assert all("s3cr3t" not in host.log for host in (burst, *hosts))
