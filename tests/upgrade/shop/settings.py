import json
import os

SECRET_KEY = "only-for-tests"
INSTALLED_APPS = ["djbus", "shop"]
TASKS = {"default": {"BACKEND": "djbus.Backend"}}
USE_TZ = True
DATABASES = json.loads(os.environ["SHOP_DATABASES"])
DATABASE_ROUTERS = ["djbus.Router"]
LEDGER = os.environ["SHOP_LEDGER"]
# "old" or "new".
RELEASE = os.environ["DJBUS_REVISION"]

# Each round of the traffic has a job that fails once, on purpose.
LOGGING = {
    "version": 1,
    "filters": {"rare": {"()": lambda: lambda record: "fail_once" not in record.getMessage()}},
    "loggers": {"djbus": {"filters": ["rare"]}},
    "disable_existing_loggers": False,
}

DJBUS = {
    "LEASE": 5,
    "OUTBOX": ["orders"],
    "DEPLOY_TASKS": {
        "backfill": {"task": "shop.tasks.backfill", "version": "1"},
        "warm_cache": {"task": "shop.tasks.warm_cache", "every_deploy": True},
    },
    "RECURRING_TASKS": {
        "tick": {"task": "shop.tasks.tick", "schedule": "every 1s", "missed": "all"}
    },
}
