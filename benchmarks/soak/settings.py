"""The settings of the soak's hosts and of its producers. `SOAK` holds what differs by run."""

import atexit
import gc
import json
import os
from pathlib import Path

from benchmarks.soak import kinds

# The faults start many interpreters, and collecting garbage as each one imports and exits is a
# third of their cost.
gc.set_threshold(500_000)
atexit.register(gc.freeze)

_given = json.loads(os.environ["SOAK"])
_revision = _given["revision"]

SOAK_FOLDER = Path(_given["folder"])
SOAK_STANDBY = bool(os.environ.get("SOAK_STANDBY"))
SECRET_KEY = "soak"
USE_TZ = True
TIME_ZONE = "UTC"
INSTALLED_APPS = ["djbus", "benchmarks.soak"]
DATABASES = {"default": _given["database"], kinds.OUTBOX: dict(_given["database"])}
TASKS = {"default": {"BACKEND": "djbus.Backend"}}
DJBUS = {
    "REVISION": _revision,
    "OUTBOX": [kinds.OUTBOX],
    "LEASE": _given["lease"],
    "DRAIN": _given["lease"],
    # An outage fails the attempts of atomic jobs, which must not run out of them.
    "MAX_ATTEMPTS": 1000,
    "BACKOFF": {"base": 0.1, "cap": 1},
    "RECURRING_TASKS": {
        key: {
            "task": "benchmarks.soak.tasks.tick",
            "args": [key],
            "schedule": schedule,
            "missed": "all",
        }
        for key, schedule in kinds.EVERY_SECOND.items()
    },
    "DEPLOY_TASKS": {
        key: {
            "task": "benchmarks.soak.tasks.deploy",
            "args": [kinds.deploy_token(key, _revision)],
            **options,
        }
        for key, options in kinds.deploy_entries(_revision).items()
    },
}
