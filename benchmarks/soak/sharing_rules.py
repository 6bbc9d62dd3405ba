"""The checker's rules for fair keys, chunks and the standby host."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from benchmarks.soak.evidence import Evidence
from benchmarks.soak.kinds import CHUNK_SIZE, KINDS, STANDBY


def pauses(evidence: Evidence) -> Iterator[str]:
    """No job of the paused fair key ran before it was resumed."""
    for token, call in evidence.calls.items():
        runs = evidence.runs_of.get(token)
        if call.kind == "paused" and runs and runs[0].start < evidence.history.resumed:
            yield f"{token} ran while its key was paused."


def chunks(evidence: Evidence) -> Iterator[str]:
    """No chunk had too many items, or those of two keys, or ran beside another in one slot."""
    runs = {(run.job, run.claim): run for run in evidence.history.runs}
    spans = defaultdict(list)
    for claims in evidence.history.chunks:
        members = [runs[claim] for claim in claims if claim in runs]
        calls = [evidence.calls[run.token] for run in members if run.token in evidence.calls]
        if len(claims) > CHUNK_SIZE:
            yield f"The chunk of job {claims[0][0]} had {len(claims)} items."
        if len(keys := {call.key for call in calls}) > 1:
            yield f"The chunk of job {claims[0][0]} had the keys {sorted(keys)}."
        # Only the atomic task has a concurrency limit.
        is_limited = any(KINDS[call.kind].atomic for call in calls)
        if is_limited and evidence.written_off.isdisjoint(claims):
            end = max(run.end or run.start for run in members)
            spans[calls[0].key].append((members[0].start, end))
    for key, found in spans.items():
        if any(later[0] < earlier[1] for earlier, later in pairwise(sorted(found))):
            yield f"Two chunks of {key} overlapped, with 1 slot."


def standby(evidence: Evidence) -> Iterator[str]:
    """The standby host claimed no job that was younger than its standby time."""
    for token, age in evidence.history.overflow:
        if age < STANDBY:
            yield f"The standby host claimed {token} after {age:.3f} s."
