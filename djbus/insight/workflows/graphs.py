"""The part of a job's graph that is near it, at a cost that does not grow with the graph."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count
from djbus.insight.jobs.reads import FINISHED
from djbus.store.arrays import integers

REACH = 3
BREADTH = 4
# At most this many of a job's dependencies are read, and as many of its dependants.
MOST_READ = 1000
# Jobs in the earlier states are drawn in preference to others. A "gone" job has no row.
STATES = (
    *("dead", "retrying", "running", "blocked", "ready", "scheduled"),
    *("expired", "discarded", "cancelled", "succeeded", "gone"),
)
# Of a blocked job's many dependencies, those at the start that are known to be done are skipped.
_AROUND = """
    SELECT a.id, n.side, n.total, n.skipped, n.id, coalesce(state, 'gone'), coalesce(task, '')
    FROM unnest(%(ids)s::bigint[]) a (id), LATERAL (
        SELECT -1 AS side, own.total, own.skipped, dependency.needs AS id FROM (
            SELECT t.total, coalesce((
                SELECT least(j.position, greatest(t.total - %(most)s, 0)) FROM djbus_job j
                WHERE j.id = a.id AND split_part(j.waits_on, ':', 1) = 'after'
            ), 0) AS skipped FROM (
                SELECT d.rank + 1 AS total FROM djbus_dependency d WHERE d.job_id = a.id
                ORDER BY d.rank DESC LIMIT 1
            ) t OFFSET 0
        ) own, LATERAL (
            SELECT d.needs FROM djbus_dependency d WHERE d.job_id = a.id AND d.rank >= own.skipped
            ORDER BY d.rank LIMIT %(most)s
        ) dependency
        UNION ALL (
            SELECT 1, NULL, 0, d.job_id FROM djbus_dependency d WHERE d.needs = a.id
            ORDER BY d.job_id LIMIT %(most)s + 1
        )
    ) n LEFT JOIN LATERAL (
        SELECT j.state, j.task FROM djbus_job j WHERE j.id = n.id
        UNION ALL SELECT f.outcome, f.task FROM djbus_finishedjob f WHERE f.id = n.id
        UNION ALL SELECT 'dead', d.task FROM djbus_deadjob d WHERE d.id = n.id LIMIT 1
    ) job ON true
"""
_AMONG = """
    SELECT a.id, b.id, edge.rank
    FROM unnest(%(ids)s::bigint[]) a (id), unnest(%(ids)s::bigint[]) b (id), LATERAL (
        SELECT d.rank FROM djbus_dependency d WHERE d.needs = a.id AND d.job_id = b.id
        ORDER BY d.needs, d.job_id LIMIT 1
    ) edge
"""


class Node(NamedTuple):
    id: int
    state: str
    task: str


class Fan(NamedTuple):
    """The dependencies (side -1) or the dependants (side 1) of one job, as far as they are read."""

    anchor: int
    side: int
    # The total is known only for dependencies.
    total: int | None
    skipped: int
    nodes: list[Node]

    @property
    def is_whole(self) -> bool:
        return (self.total or len(self.nodes)) <= MOST_READ


class Fold(NamedTuple):
    """The jobs of one level that are not drawn."""

    level: int
    jobs: Count
    # For each state that was seen, how many have it, and one of them.
    states: Sequence[tuple[str, int, int | None]]
    # The drawn jobs that it comes after, and those that come after it.
    above: Collection[int]
    below: Collection[int]


class Graph(NamedTuple):
    job: int
    nodes: Mapping[int, Node]
    # Steps from the job: negative before it, positive after it.
    levels: Mapping[int, int]
    # Each edge leads from a dependency to its dependant.
    edges: Collection[tuple[int, int]]
    folds: Sequence[Fold]

    @property
    def may_have_live_jobs(self) -> bool:
        ended = (*FINISHED, "dead", "gone")
        return bool(self.folds) or any(node.state not in ended for node in self.nodes.values())


def read(snapshot: Snapshot, job: Node) -> Graph | None:
    """Read the graph around a job, or return None if it has no dependency or dependant."""
    nodes, levels = {job.id: job}, {job.id: 0}
    fans: dict[int, list[Fan]] = defaultdict(list)
    newest = [job.id]
    for step in range(REACH + 1):
        found: dict[int, set[Node]] = defaultdict(set)
        for fan in _around(snapshot, newest) if newest else ():
            level = levels[fan.anchor] + fan.side
            fans[level].append(fan)
            found[level].update(fan.nodes)
        newest = []
        for level in sorted(found, key=abs) if step < REACH else ():
            new = sorted((node for node in found[level] if node.id not in nodes), key=_importance)
            room = BREADTH - Counter(levels.values())[level]
            # If some jobs are left out, the box that stands for them takes one place.
            for node in new if len(new) <= room else new[: max(room - 1, 0)]:
                nodes[node.id], levels[node.id] = node, level
                newest.append(node.id)
    if not fans:
        return None
    ranks = {(a, b): rank for a, b, rank in snapshot.rows(_AMONG, {"ids": integers(nodes)})}
    folds = (_fold(level, fans[level], nodes, ranks) for level in sorted(fans))
    return Graph(job.id, nodes, levels, sorted(ranks), [fold for fold in folds if fold])


def _importance(node: Node) -> tuple[int, int]:
    return STATES.index(node.state), node.id


def _around(snapshot: Snapshot, ids: Sequence[int]) -> list[Fan]:
    fans: dict[tuple[int, int], Fan] = {}
    arguments = {"ids": integers(ids), "most": MOST_READ}
    for anchor, side, total, skipped, *node in snapshot.rows(_AROUND, arguments):
        fan = fans.setdefault((anchor, side), Fan(anchor, side, total, skipped, []))
        fan.nodes.append(Node(*node))
    return list(fans.values())


def _fold(
    level: int, fans: Sequence[Fan], drawn: Collection[int], ranks: Mapping[tuple[int, int], int]
) -> Fold | None:
    fans = [fan for fan in fans if any(node.id not in drawn for node in fan.nodes)]
    hidden = {node for fan in fans for node in fan.nodes if node.id not in drawn}
    if not hidden:
        return None
    counts = Counter(node.state for node in hidden)
    examples = {node.state: node.id for node in sorted(hidden, reverse=True) if node.task}
    size, cut = len(hidden), [fan for fan in fans if not fan.is_whole]
    for fan in cut:
        own = [rank for (_, dependant), rank in ranks.items() if dependant == fan.anchor]
        size = max(size, (fan.total or 0) - len(own))
        if len(fans) == 1:
            counts["succeeded"] += fan.skipped - sum(rank < fan.skipped for rank in own)
    # The size may be only a lower bound: fans can overlap, and dependants are read up to a cap.
    is_open = bool(cut) and (len(fans) > 1 or cut[0].total is None)
    return Fold(
        level,
        Count(size, is_open),
        [(state, counts[state], examples.get(state)) for state in STATES if counts[state]],
        [fan.anchor for fan in fans if fan.side > 0],
        [fan.anchor for fan in fans if fan.side < 0],
    )
