"""What a drill found, and how it ends."""

import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.exceptions import TrialError
from benchmarks.report import Table
from scripts.devdb.errors import ServerError

# By each promise, a sentence for each breach of it.
Findings = dict[str, list[str]]

_MOST_SHOWN = 5


def conduct(drill: Callable[[Path], Findings], *, keep: bool) -> int | str:
    """Run the drill in a new folder, print what held, and give the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, began = Path(tempfile.mkdtemp(prefix="djbus-drill-")).resolve(), time.monotonic()
    passed = False
    try:
        findings = drill(folder)
        passed = not any(findings.values())
    except (TrialError, ServerError) as error:
        return f"The drill could not go on. {error}"
    except KeyboardInterrupt:
        return 130
    finally:
        if passed and not keep:
            shutil.rmtree(folder)
        else:
            print(f"The logs are in {folder}.", file=sys.stderr)
    rows = [["BROKEN" if found else "held", promise] for promise, found in findings.items()]
    print(Table("Promises", ["verdict", "promise"], rows))
    for found in findings.values():
        for breach in found[:_MOST_SHOWN]:
            print(f"- {breach}")
    conclusion = "Every promise held." if passed else "\nSome promises were broken."
    print(f"{conclusion} The drill took {time.monotonic() - began:.0f} s.")
    return int(not passed)
