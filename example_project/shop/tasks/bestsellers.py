"""Tasks that were written for Celery, with one import changed. They load if Celery is installed."""

from celery import chord

from djbus.contrib.celery import Celery
from example_project.shop.models import Order, Store

app = Celery("shop")
app.conf.task_default_queue = "default"
app.conf.beat_schedule = {"best_store": {"task": f"{__name__}.compare_stores", "schedule": 10}}


@app.task
def compare_stores() -> None:
    slugs = Store.objects.values_list("slug", flat=True)
    chord(count_orders.s(slug) for slug in slugs)(name_best_store.s())


@app.task
def count_orders(slug: str) -> tuple[int, str]:
    return Order.objects.filter(store=slug).count(), slug


@app.task
def name_best_store(counts: list[tuple[int, str]]) -> str | None:
    return max(counts)[1] if counts else None
