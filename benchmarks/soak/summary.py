"""What a soak did and what the checker found, as Markdown."""

from collections import Counter

from benchmarks.report import Table
from benchmarks.soak import checker
from benchmarks.soak.evidence import Evidence

_MOST_SHOWN = 5


def tables(evidence: Evidence, breaches: dict[str, list[str]]) -> list[Table]:
    history = evidence.history
    seen = evidence.runs_of.keys() | history.numbered.keys()
    calls = [call for token, call in evidence.calls.items() if token in seen]
    rules = [
        [rule.__name__, rule.__doc__ or "", f"{len(breaches[rule.__name__]):,}"]
        for rule in checker.RULES
    ]
    shown = [[rule, one] for rule, found in breaches.items() for one in sorted(found)[:_MOST_SHOWN]]
    return [
        _counts("Jobs", "kind", Counter(call.kind for call in calls)),
        _counts("Faults", "fault", Counter(history.faults)),
        _kills(evidence),
        _counts("Totals", "of", _totals(evidence)),
        Table("Rules", ["rule", "promise", "breaches"], rules),
        *([Table("Some breaches", ["rule", "breach"], shown)] if shown else []),
    ]


def _kills(evidence: Evidence) -> Table:
    """For each kill, the runs of its processes that were repeated after it."""
    rows = []
    for hit in evidence.history.hits:
        if hit.fault.startswith("kill-"):
            runs = [run for run, _ in evidence.repeated_after(hit)]
            returned = [run for run in runs if run.has_returned]
            atomic = sum(map(evidence.may_be_atomic, returned))
            counts = (len(runs) - len(returned), atomic, len(returned) - atomic, len(runs))
            rows.append([f"{len(rows) + 1}. {hit.fault}", *(f"{n:,}" for n in counts)])
    columns = ["kill", "were running", "had yet to commit", "had returned", "repeated runs"]
    return Table("Kills", columns, rows)


def _totals(evidence: Evidence) -> dict[str, int]:
    history = evidence.history
    fates = Counter(
        (one.outcome, name in evidence.witnessed) for name, one in history.transactions.items()
    )
    undone = [one for name, one in history.transactions.items() if name not in evidence.witnessed]
    lost_runs = [run for run in history.runs if (run.job, run.claim) in evidence.written_off]
    return {
        "jobs that ended": len(evidence.endings),
        "runs": len(history.runs),
        "atomic writes": evidence.effects.total(),
        "writes of steps and pages": evidence.step_effects.total(),
        "chunks of several items": sum(len(claims) > 1 for claims in history.chunks),
        "runs on the standby host": len(history.overflow),
        "calls deduplicated": sum(
            len(history.transactions[name].deduplicated) for name in evidence.witnessed
        ),
        "calls rolled back": sum(len(one.calls) for one in undone),
        "transactions committed": fates["committed", True],
        "transactions rolled back": fates["rolled back", False],
        "transactions in doubt that had committed": fates["in doubt", True],
        "transactions in doubt that had not": fates["in doubt", False],
        "jobs cancelled": sum(one.outcome == "cancelled" for one in evidence.endings.values()),
        "runs that met repeated signals": len(history.signalled),
        "claims written off": len(evidence.written_off),
        "runs written off": len(lost_runs),
        "jobs redriven after dying of crashes": len(evidence.redriven),
    }


def _counts(title: str, heading: str, counts: dict[str, int]) -> Table:
    return Table(title, [heading, "count"], [[name, f"{n:,}"] for name, n in counts.items()])
