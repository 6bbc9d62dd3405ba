"""Random graphs in random batches, and the promises that must hold of any."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

import djbus
from djbus.models import BatchChange, DeadJob, FinishedJob, Followup, Job
from tests.workflows.tasks import callbacks, guarded


@dataclass
class Node:
    name: str
    id: int
    after: list["Node"]


@dataclass
class Group:
    name: str
    batch: djbus.Batch
    members: list[Node] = field(default_factory=list)
    inner: list["Group"] = field(default_factory=list)


class Graph:
    def __init__(self, chance, seconds=0):
        self.chance, self.seconds = chance, seconds
        self.nodes, self.groups = [], []

    def grow(self, jobs):
        """New jobs come after old ones, whatever state those are in by now."""
        with ExitStack() as stack:
            around = []
            for _ in range(jobs):
                if len(around) < 3 and self.chance.random() < 0.2:
                    name = f"batch {len(self.groups)} "
                    group = Group(name, stack.enter_context(djbus.batch(**callbacks(name))))
                    for outer in around:
                        outer.inner.append(group)
                    self.groups.append(group)
                    around.append(group)
                node = self._add()
                for group in around:
                    group.members.append(node)

    def _add(self):
        chance, name = self.chance, f"job {len(self.nodes)}"
        recent = self.nodes[-12:]
        after = chance.sample(recent, min(chance.choice([0, 0, 1, 1, 2, 4]), len(recent)))
        task = guarded.using(after=[one.id for one in after], priority=chance.choice([0, 0, 5]))
        result = task.enqueue(name, chance.choice([0] * 6 + [1, 2]), chance.random() * self.seconds)
        self.nodes.append(Node(name, int(result.id), after))
        return self.nodes[-1]

    def meddle(self):
        """One thing that an operator might do, whether or not the job is in the state for it."""
        act = self.chance.choice([djbus.redrive] * 8 + [djbus.discard, djbus.cancel])
        pool = Job if act is djbus.cancel else DeadJob
        steps = pool.objects.filter(task=guarded.module_path).order_by("id")
        if ids := list(steps.values_list("id", flat=True)):
            try:
                act(self.chance.choice(ids))
            except djbus.exceptions.WrongState:
                return

    def check(self, ledger, *, once=True):
        """Once nothing is live or dead. Without `once`, a job may have been run again."""
        for table in (Job, DeadJob, Followup, BatchChange):
            assert not table.objects.exists()
        rows = FinishedJob.objects.in_bulk()
        entries = ledger.entries()
        for node in self.nodes:
            starts = [one.at for one in entries if (one.kind, one.name) == ("start", node.name)]
            for earlier in node.after:
                ends = [one.at for one in entries if (one.kind, one.name) == ("end", earlier.name)]
                assert not starts or min(ends) < min(starts)
                if rows[earlier.id].outcome != "succeeded":
                    assert (rows[node.id].outcome, starts) == ("cancelled", [])
            if rows[node.id].cause == "dependency":
                assert any(rows[one.id].outcome != "succeeded" for one in node.after)

        # The jobs that were enqueued, as a crash may make one of them run twice.
        made = Counter(
            row.payload.split('"')[1] for row in rows.values() if "about" in (row.overrides or "")
        )
        assert set(made.values()) <= {1}
        failed = {one.name for one in self.nodes if _ever_failed(rows[one.id])}
        assert {name for name in made if name.startswith("job")} == failed
        for group in self.groups:
            fired = sum(name.startswith(one.name) for one in group.inner for name in made)
            succeeded = sum(rows[one.id].outcome == "succeeded" for one in group.members)
            lost = len(group.members) - succeeded
            assert group.batch.counts() == (len(group.members) + fired, 0, succeeded + fired, lost)
            assert made[group.name + "on_finish"] == 1
            assert made[group.name + "on_success"] == (not lost)
            assert made[group.name + "on_failure"] or not lost
            assert not made[group.name + "on_failure"] or failed & {n.name for n in group.members}
        for entry in ledger.entries("callback"):
            total, _, succeeded, _ = entry.counts
            assert not entry.name.endswith("on_success") or succeeded == total
        if once:
            received = [one.name for one in entries if one.kind in ("callback", "apology")]
            assert Counter(received) == made


def _ever_failed(row):
    return row.outcome != "succeeded" or row.redrives > 0
