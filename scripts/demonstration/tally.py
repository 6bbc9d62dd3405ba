"""Counts of what has become of the demo's jobs."""

from collections import Counter

from django.db import connection
from django.db.models import Count

from djbus.models import DeadJob, FailedEvent, FinishedJob, Job


class Tally:
    """Counts from its creation on, since a database given by URL may have been used before."""

    def __init__(self) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SELECT now()")
            (self.since,) = cursor.fetchone()

    def line(self) -> str:
        return ", ".join(f"{counts.total()} {name}" for name, counts in self._count().items())

    def table(self) -> str:
        columns = self._count()
        tasks = sorted({task for counts in columns.values() for task in counts})
        rows = [
            ("task", *columns),
            *((task, *(counts[task] for counts in columns.values())) for task in tasks),
            ("total", *(counts.total() for counts in columns.values())),
        ]
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            f"  {task:<{width}}"
            + "".join(f"{cell:>{len(name) + 3}}" for name, cell in zip(columns, cells, strict=True))
            for task, *cells in rows
        )

    def _count(self) -> dict[str, Counter[str]]:
        rows = {
            "succeeded": FinishedJob.objects.filter(
                finished_at__gte=self.since, outcome=FinishedJob.Outcome.SUCCEEDED
            ),
            "failed attempts": FailedEvent.objects.filter(failed_at__gte=self.since),
            "dead": DeadJob.objects.filter(finished_at__gte=self.since),
            "unfinished": Job.objects.all(),
        }
        return {
            name: Counter(
                {
                    task.rpartition(".")[2]: count
                    for task, count in found.values_list("task").annotate(Count("id")).order_by()
                }
            )
            for name, found in rows.items()
        }
