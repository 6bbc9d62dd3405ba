"""An export whose page shows its progress, and then its link."""

import csv
import io
import time

from django.urls import reverse
from django.utils.html import format_html

import djbus
from example_project.shop.models import Order
from example_project.shop.tenancy import current_store

STEPS = 10


def download_link(job_id: str) -> str:
    url = reverse("download", args=[current_store(), job_id])
    return format_html('<a href="{}" download>Download orders.csv</a>', url)


# Atomic, so that the link is sent by the commit that stores the result behind it.
@djbus.task(atomic=True, priority=20)
def export_orders(seconds_a_step: float = 0.6) -> str:
    job, file = djbus.current_job(), io.StringIO()
    columns = ("id", "quantity", "total", "status")
    orders = list(Order.objects.here().values_list(*columns)[:5000])
    writer = csv.writer(file)
    writer.writerow(columns)
    for step in range(STEPS):
        job.progress(step, STEPS, f"Writing part {step + 1} of {STEPS}")
        writer.writerows(orders[len(orders) * step // STEPS : len(orders) * (step + 1) // STEPS])
        # As if there were millions.
        time.sleep(seconds_a_step)
    djbus.stream(job).send(download_link(job.id))
    return file.getvalue()
