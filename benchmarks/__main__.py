import argparse
import math
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import machine
from benchmarks.contenders import CONTENDERS, ONLY_IN
from benchmarks.exceptions import TrialError
from benchmarks.plan import Plan
from benchmarks.report import Target, verdicts
from benchmarks.scenarios import PARTS, SCENARIOS
from scripts.devdb import PrivateServer
from scripts.devdb.errors import ServerError

# Enough that no contender waits for a buffer or a checkpoint in a trial, and that a fleet fits.
SERVER_SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "4GB", "max_connections": "300"}


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def factor(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description="Measure djbus beside its peers. Markdown goes to stdout, progress to stderr.",
        epilog="A quick look: benchmarks/run -s drain -c djbus pgqueuer -b 500 --no-pool",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    for short, name, known in (("-s", "scenarios", SCENARIOS), ("-c", "contenders", CONTENDERS)):
        choices = list(known)
        add(short, f"--{name}", nargs="+", choices=choices, default=choices, metavar="NAME",
            help=f"the {name} to run")  # fmt: skip
    add("-p", "--processes", nargs="+", type=count, default=[1, 2], metavar="N",
        help="worker processes in the scenarios that drain a queue")  # fmt: skip
    add("-b", "--batch-sizes", nargs="+", type=count, default=[500, 1000, 2000, 4000],
        metavar="N", help="pgqueuer's batch sizes to try in drain")  # fmt: skip
    add("--pool", action=argparse.BooleanOptionalAction, default=True,
        help="also try pgqueuer's best batch size on a connection pool")  # fmt: skip
    add("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="NAME",
        help="the parts to run, of the scenarios that have parts")  # fmt: skip
    add("--hosts", type=count, default=24, metavar="N", help="the size of the fleet in fleet")
    add("--scale", type=factor, default=1.0, help="multiplies every number of jobs")
    add("-r", "--repeats", type=count, default=1, metavar="N", help="report medians of N trials")
    add("--chart", type=Path, metavar="FILE", help="draw the drain rates there, as SVG")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    began = time.monotonic()
    targets: list[Target] = []
    with PrivateServer(settings=SERVER_SETTINGS) as server:
        plan = Plan(
            server.url,
            options.contenders,
            options.processes,
            options.batch_sizes,
            options.pool,
            options.scale,
            options.repeats,
            options.parts,
            options.hosts,
        )
        print(f"# Benchmarks at scale {plan.scale:g}, medians of {plan.repeats}\n")
        print(machine.describe(server.url, plan.contenders), flush=True)
        for name in options.scenarios:
            print(name, file=sys.stderr)
            taking_part = [one for one in plan.contenders if ONLY_IN.get(one, name) == name]
            report = SCENARIOS[name](replace(plan, contenders=taking_part))
            targets += report.targets
            if options.chart and report.chart:
                options.chart.write_text(report.chart)
            for table in report.tables:
                if table.rows:
                    print(table, flush=True)
    if targets:
        print(verdicts(targets))
    print(f"The run took {time.monotonic() - began:.0f} s.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except TrialError as error:
        sys.exit("\n".join([f"The trial failed. {error}", *getattr(error, "__notes__", [])]))
    except ServerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
