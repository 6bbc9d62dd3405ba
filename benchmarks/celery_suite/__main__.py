import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.celery_suite import differences, outcomes, sides, source
from benchmarks.report import Table
from scripts.devdb import folders

STATUSES = ["passed", "failed", "skipped", "xfailed"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/celery_suite/run",
        description="Run Celery's integration tests on Redis and on djbus, and compare. "
        "The status is 1 if a test passes only on Redis, for no known reason.",
    )
    add = parser.add_argument
    add("-k", default="", metavar="EXPRESSION", help="choose tests, as pytest's -k does")
    add("--reuse", action="store_true", help="take the outcomes on Redis from the last run")
    add("--results", choices=["djbus", "redis"], default="djbus", help="djbus's result backend")
    add("--timeout", type=int, default=240, metavar="SECONDS", help="for each test (default: 240)")
    add("--shards", type=int, default=3, metavar="N", help="tests to run at once (default: 3)")
    add("--folder", type=Path, help="where to keep the tests, their outcomes and their output")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    folder = (options.folder or folders.STATE / "celery-suite").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print(f"The output of the tests goes to {folder}", file=sys.stderr)
    tests = source.download(folder)
    baseline, ours = folder / "redis.jsonl", folder / "djbus.jsonl"
    if not (options.reuse and baseline.exists()):
        sides.run(sides.on_redis(), tests, baseline, options)
    sides.run(sides.on_djbus(options.results), tests, ours, options)
    return compare(outcomes.read(baseline), outcomes.read(ours))


def compare(redis: dict[str, outcomes.Outcome], djbus: dict[str, outcomes.Outcome]) -> int:
    rows = []
    for name, side in {"Celery on Redis": redis, "djbus": djbus}.items():
        counts = Counter(side[test].status for test in djbus if test in side)
        rows.append([name, *(str(counts[status]) for status in STATUSES)])
    print(Table(f"The integration tests of Celery {source.VERSION}", ["on", *STATUSES], rows))
    known, unknown = defaultdict(list), defaultdict(list)
    for test, (status, reason) in sorted(djbus.items()):
        if status != "passed" and test in redis and redis[test].status == "passed":
            kind = differences.kind_of(test)
            (known if kind else unknown)[kind or f"{status}: {reason}"].append(test)
    for title, kinds in {"for a known reason": known, "for no known reason": unknown}.items():
        print(f"## Passed only on Redis, {title}: {sum(map(len, kinds.values()))}\n")
        for kind, tests in kinds.items():
            print(f"- {kind} ({len(tests)})", *(f"  - {test}" for test in tests), sep="\n")
        print()
    return int(bool(unknown))


if __name__ == "__main__":
    sys.exit(main())
