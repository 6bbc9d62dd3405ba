"""Tasks whose results and canvases the tests follow."""

from celery.exceptions import Ignore

from djbus.contrib.celery import Celery

app = Celery("results", set_as_current=False, backend="rpc://")
calls = []
# The numbers that `check` fails on.
broken = set()


def task(**options):
    def declare(function):
        return app.task(shared=False, name=f"results.{function.__name__}", **options)(function)

    return declare


@task()
def add(x, y):
    return x + y


@task()
def echo(value):
    calls.append(value)
    return value


@task(ignore_result=True)
def ignored(value):
    return value


@task()
def check(number):
    if number in broken:
        raise KeyError(number, "broken")
    return number


@task()
def errback(request, error, traceback):
    calls.append((request.id, type(error).__name__))


@task()
def errback_job(task_id):
    calls.append(task_id)


@task()
def spawn():
    return add.delay(1, 2).id


@task()
def large():
    return "x" * 3_000_000


@task(bind=True)
def stop_at(self, state):
    self.update_state(state=state, meta={"current": 3, "total": 4})
    raise Ignore


@task(bind=True)
def become(self, signature):
    return self.replace(app.signature(signature))


@task(bind=True)
def grow(self, number):
    self.add_to_chord(echo.s(number + 1))
    return number


@task(bind=True)
def twice(self, value, is_first=True):
    if is_first:
        self.signature_from_request(kwargs={"is_first": False}).delay()
    return value


@task(bind=True)
def again(self):
    if not self.request.retries:
        raise self.retry(exc=KeyError("later"), countdown=60)
    return "done"
