import argparse
import secrets
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.exceptions import TrialError
from benchmarks.soak import checker, summary
from benchmarks.soak.database_faults import DatabaseFaults
from benchmarks.soak.host_faults import HostFaults
from benchmarks.soak.stage import set_up
from scripts.devdb.errors import ServerError

FAULTS = (*HostFaults.NAMES, *DatabaseFaults.NAMES)


def jobs(text: str) -> int:
    if (number := int(text.replace(",", ""))) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return number


def lease(text: str) -> float:
    if not 1 <= float(text) <= 20:
        raise argparse.ArgumentTypeError(f"{text} is not from 1 to 20")
    return float(text)


def fault(text: str) -> str:
    return "-".join(text.lower().replace("_", " ").split())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/soak/run",
        description="Run jobs of every kind through faults of every kind, and check their ledger. "
        "Markdown goes to stdout, progress to stderr. It exits with 1 unless every rule holds.",
    )
    add = parser.add_argument
    add("--seed", type=int, default=secrets.randbelow(10**6), metavar="N",
        help="decides the jobs and the faults (default: random)")  # fmt: skip
    add("--jobs", type=jobs, default=200_000, metavar="N",
        help="at least this many (default: 200,000)")  # fmt: skip
    add("--faults", nargs="+", type=fault, choices=FAULTS, default=FAULTS, metavar="NAME",
        help=f"only these, of: {', '.join(FAULTS)}")  # fmt: skip
    add("--lease", type=lease, default=2.0, metavar="SECONDS",
        help="the hosts' LEASE, by which faults are timed too (default: 2)")  # fmt: skip
    add("--unfenced", action="store_true",
        help="take the fencing out of the soak's own database, to see it fail")  # fmt: skip
    add("--keep", action="store_true", help="keep the ledger and the logs of a run that passes")
    return parser.parse_args()


def soak(options: argparse.Namespace, folder: Path) -> bool:
    began = time.monotonic()
    with set_up(folder, options.lease) as stage:
        # It imports the tasks, which need Django to be set up.
        from benchmarks.soak.script import Script

        [version] = stage.database.column("SHOW server_version")
        print(f"# Soak with seed {options.seed} on PostgreSQL {version}\n", flush=True)
        if options.unfenced:
            stage.database.take_out_fencing()
        evidence = Script(stage, options.seed, options.jobs, options.faults).play()
    breaches = checker.check(evidence)
    for table in summary.tables(evidence, breaches):
        print(table)
    broken = [rule for rule, found in breaches.items() if found]
    conclusion = f"Broken: {', '.join(broken)}." if broken else "Every rule holds."
    print(f"{conclusion} The soak took {time.monotonic() - began:.0f} s.")
    return not broken


def main() -> int | str:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, passed = Path(tempfile.mkdtemp(prefix="djbus-soak-")).resolve(), False
    try:
        passed = soak(options, folder)
    except (TrialError, ServerError) as error:
        return f"The soak could not go on. {error}"
    except KeyboardInterrupt:
        return 130
    finally:
        if passed and not options.keep:
            shutil.rmtree(folder)
        else:
            print(f"The ledger and the hosts' logs are in {folder}.", file=sys.stderr)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
