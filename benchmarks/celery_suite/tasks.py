"""The app that `runbus` finds: that of Celery's fixtures, with djbus's class."""

import json
import os

from celery.contrib.testing import app as testing

from djbus.contrib.celery import Celery


class App(Celery):
    """Many tests skip unless `result_backend` names Redis. So it does, and is not heeded."""

    backend_cls = "djbus://"


testing.Celery = Celery if os.environ["SUITE_RESULTS"] == "redis" else App

if "SUITE_CONFIG" in os.environ:
    from t.integration.tasks import ClassBasedAutoRetryTask

    app = testing.TestApp(config=json.loads(os.environ["SUITE_CONFIG"]), enable_logging=True)
    app.set_default()
    app.set_current()
    app.register_task(ClassBasedAutoRetryTask)
