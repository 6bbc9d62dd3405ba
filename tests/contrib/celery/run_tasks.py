"""Tasks as a project on Celery would write them."""

from djbus.contrib.celery import Celery

app = Celery("runs", set_as_current=False, broker="amqp://127.0.0.1:1//")
calls = []


@app.task(shared=False, name="add")
def add(x, y):
    calls.append((x, y))
    return x + y
