import json
import os

DEBUG = False
SECRET_KEY = "benchmarks"
USE_TZ = True

# The database, the apps and the backend come from `contenders/django_backend.py`.
globals().update(json.loads(os.environ["BENCHMARK_SETTINGS"]))
