"""What one run was asked to measure."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from benchmarks import trial
from benchmarks.contenders.base import Entry
from benchmarks.report import Report

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    server_url: str
    contenders: list[str]
    processes: list[int]
    batch_sizes: list[int]
    try_pool: bool
    scale: float
    repeats: int
    parts: list[str]
    hosts: int

    def size(self, jobs: int) -> int:
        return max(20, round(jobs * self.scale))

    def run_parts(self, parts: Mapping[str, Callable[["Plan"], Report]]) -> Report:
        """One report of those parts of a scenario that were chosen."""
        whole = Report([])
        for name in filter(parts.__contains__, self.parts):
            print(f" {name}", file=sys.stderr)
            report = parts[name](self)
            whole.tables.extend(report.tables)
            whole.targets.extend(report.targets)
        return whole

    def measure(
        self, entries: Iterable[Entry], measure: Callable[[trial.Trial], T]
    ) -> dict[Entry, list[T]]:
        """The results of each entry whose contender was chosen, one for each repeat."""
        return self.compare(entries, measure)[0]

    def compare(
        self, entries: Iterable[Entry], *measures: Callable[[trial.Trial], T]
    ) -> list[dict[Entry, list[T]]]:
        """The same for several measures. All take turns, so drift in the machine hits all."""
        chosen = dict.fromkeys(entry for entry in entries if entry.name in self.contenders)
        results: list[dict[Entry, list[T]]] = [{entry: [] for entry in chosen} for _ in measures]
        for _ in range(self.repeats):
            for entry in chosen:
                for measure, outcomes in zip(measures, results, strict=True):
                    outcomes[entry].append(trial.run(self.server_url, entry, measure))
        return results
