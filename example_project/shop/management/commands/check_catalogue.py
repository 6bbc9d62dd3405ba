from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from example_project.shop.models import Store
from example_project.shop.tasks.stock import take_inventory


class Command(BaseCommand):
    help = "Say what each store has on sale. As a deploy task, its output is the job's result."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--low", type=int, default=0, help="name products with this few left")

    def handle(self, *args: Any, low: int, **options: Any) -> None:
        # A task is still a function, so this runs it here and makes no job.
        worth = take_inventory()
        for store in Store.objects.prefetch_related("product_set"):
            products = store.product_set.all()
            self.stdout.write(f"{store}: {len(products)} products, worth {worth.get(store.pk, 0)}")
            for product in products:
                if product.stock <= low:
                    self.stdout.write(f"  {product}: {product.stock} left")
