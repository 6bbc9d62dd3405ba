import re
from pathlib import Path

from djbus.models import FinishedJob, Process
from tests.support.databases import query
from tests.support.jobs import LEASE
from tests.support.waiting import wait_for

PAGE = Path(__file__).parents[2] / "docs" / "deploy.md"
MODELS = """
    from django.db import models

    class Product(models.Model):
        name = models.TextField(primary_key=True)
        slug = models.TextField()
"""
WARM_CACHE = """
    from django.core.management.base import BaseCommand

    class Command(BaseCommand):
        def add_arguments(self, parser):
            parser.add_argument("--all", action="store_true")

        def handle(self, **options):
            print("all:", options["all"])
"""


def test_examples_of_the_manual_run_in_a_new_project(site, request):
    tasks, *settings = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    project = site(
        code={
            "shop/tasks.py": tasks,
            "shop/models.py": MODELS,
            "shop/urls.py": "urlpatterns = []",
            "shop/management/commands/warm_cache.py": WARM_CACHE,
        },
        startup="".join([*settings, f'DJBUS["LEASE"] = {LEASE}']),
        env={"DJBUS_REVISION": "a1b2c3"},
        INSTALLED_APPS=["djbus", "shop"],
        MIDDLEWARE=[],
        ROOT_URLCONF="shop.urls",
    )
    project.shell("from django.test import Client; Client().get('/')")
    assert Process.objects.get(role="web").revision == "a1b2c3"

    query("CREATE TABLE shop_product AS SELECT 'Green Tea' AS name, '' AS slug")
    request.addfinalizer(lambda: query("DROP TABLE shop_product"))

    project.runbus()
    wait_for(lambda: FinishedJob.objects.count() == 2)

    assert query("SELECT slug FROM shop_product") == [("green-tea",)]
    backfill, warm = FinishedJob.objects.order_by("id")
    assert (backfill.task, warm.result) == ("shop.tasks.backfill_slugs", '"all: True\\n"')
