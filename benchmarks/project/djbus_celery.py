from benchmarks.project import celery_tasks
from djbus.contrib.celery import Celery

app = Celery("benchmarks")
app.conf.update(celery_tasks.CONFIG)
