import uuid
from typing import Self

from django.db import models
from django.urls import reverse

import djbus
from example_project.shop.tenancy import current_store


class Store(models.Model):
    slug = models.SlugField(primary_key=True)
    name = models.CharField(max_length=80)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("storefront", args=[self.slug])


class StoreQuerySet(models.QuerySet):
    def here(self) -> Self:
        """Only the rows of the current store."""
        return self.filter(store=current_store())


class StoreModel(models.Model):
    store = models.ForeignKey(Store, models.CASCADE)

    objects = StoreQuerySet.as_manager()

    class Meta:
        abstract = True


class Product(StoreModel):
    name = models.CharField(max_length=80)
    price = models.DecimalField(max_digits=8, decimal_places=2)
    stock = models.PositiveIntegerField()
    on_order = models.BooleanField(default=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Order(StoreModel):
    class Card(models.TextChoices):
        GOOD = "good", "Is accepted"
        FLAKY = "flaky", "Times out twice"
        THROTTLED = "throttled", "Is told to come back later"
        DECLINED = "declined", "Is declined"

    class Status(models.TextChoices):
        PLACED = "placed"
        DECLINED = "declined"
        PAID = "paid"
        PACKED = "packed"
        SHIPPED = "shipped"
        LAPSED = "lapsed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    product = models.ForeignKey(Product, models.PROTECT)
    quantity = models.PositiveSmallIntegerField(default=1)
    total = models.DecimalField(max_digits=10, decimal_places=2)
    email = models.EmailField()
    card = models.CharField(max_length=16, choices=Card, default=Card.GOOD)
    status = models.CharField(max_length=16, choices=Status, default=Status.PLACED)
    placed_at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        ordering = ["-placed_at"]

    def __str__(self) -> str:
        return f"Order {self.id.hex[:6]}"

    def get_absolute_url(self) -> str:
        return reverse("order", args=[self.store_id, self.id])

    def move_to(self, status: str, note: str) -> None:
        self.status = status
        self.save(update_fields=["status"])
        self.notes.create(text=note)
        self.announce()

    def announce(self) -> None:
        """As `orders.coffee.paid`, in the caller's transaction. See `subscribers`."""
        facts = {"id": self.id, "email": self.email, "total": self.total}
        djbus.publish(f"orders.{self.store_id}.{self.status}", facts)


class OrderNote(models.Model):
    """A line of an order's history."""

    order = models.ForeignKey(Order, models.CASCADE, related_name="notes")
    text = models.CharField(max_length=200)
    written_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["written_at"]

    def __str__(self) -> str:
        return self.text


class Letter(StoreModel):
    """An email. The example keeps them here and sends nothing."""

    to = models.EmailField()
    subject = models.CharField(max_length=200)
    sent_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.subject
