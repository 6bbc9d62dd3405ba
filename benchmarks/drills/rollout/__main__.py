import argparse
import secrets
import sys
from functools import partial
from pathlib import Path

from benchmarks.drills.findings import Findings, conduct
from benchmarks.drills.rollout.stage import set_up
from benchmarks.soak.__main__ import lease


def drill(options: argparse.Namespace, folder: Path) -> Findings:
    with set_up(folder, options.lease) as stage:
        # It imports the tasks, which need Django to be set up.
        from benchmarks.drills.rollout.script import Rollout

        if options.unfenced:
            stage.database.take_out_fencing()
        evidence = (rollout := Rollout(stage, options.seed)).play()
    print(
        f"# A rollout with seed {options.seed}\n\n{len(evidence.endings):,} jobs ended, with "
        f"{evidence.effects.total():,} atomic writes. "
        f"{len(evidence.written_off):,} claims were written off.\n"
    )
    return rollout.findings(evidence)


def main() -> int | str:
    parser = argparse.ArgumentParser(
        prog="benchmarks/drills/run rollout",
        description="Roll a deploy across three hosts in network namespaces, and cut one off "
        "half-way. It needs root, and exits with 1 unless every promise holds.",
    )
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**6), metavar="N", help="decides the jobs")
    add("--lease", type=lease, default=4.0, metavar="SECONDS", help="the hosts' LEASE (default: 4)")
    add("--unfenced", action="store_true", help="take the fencing out, to see the drill fail")
    add("--keep", action="store_true", help="keep the ledger and the logs of a run that passes")
    options = parser.parse_args()
    return conduct(partial(drill, options), keep=options.keep)


if __name__ == "__main__":
    sys.exit(main())
