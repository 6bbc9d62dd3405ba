"""Each subcommand that only reads, as the words that call it."""

from djbus.models import PublishedEvent
from tests.dashboard import batch_rows, rows

LISTS = ["status", "jobs", "queues", "dlq", "dlq list", "processes", "locks", "batches", "events"]
LISTS += ["locks --kind unique", "locks --kind tasks", "subscribers", "stats", "activity"]
LISTS += ["deploy", "deploy runs", "recurring", "recurring runs"]


def every_view():
    jobs = rows.everything()
    event = PublishedEvent.objects.latest("id").event_id
    views = [*LISTS, f"events show {event}", f"batches show {batch_rows.newest()}"]
    return [line.split() for line in views + [f"show {job}" for job in jobs.values()]]
