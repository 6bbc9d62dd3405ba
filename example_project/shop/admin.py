from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from djbus.contrib.admin import JobsMixin
from example_project.shop.models import Letter, Order, OrderNote, Product, Store
from example_project.shop.tasks.mail import send_newsletter
from example_project.shop.tasks.stock import reorder
from example_project.shop.tenancy import in_store

admin.site.site_header = admin.site.site_title = "Example shop"


@admin.register(Store)
class StoreAdmin(admin.ModelAdmin):
    list_display = ["name", "slug"]
    actions = ["mail_customers"]

    @admin.action(description="Send a newsletter to the customers", permissions=["change"])
    def mail_customers(self, request: HttpRequest, stores: QuerySet[Store]) -> None:
        for store in stores:
            with in_store(store.slug):
                result = send_newsletter.enqueue(f"News from {store}")
            self.message_user(request, f"The newsletter of {store} is job {result.id}.")


@admin.register(Product)
class ProductAdmin(JobsMixin, admin.ModelAdmin):
    list_display = ["name", "store", "price", "stock", "on_order"]
    list_filter = ["store"]
    readonly_fields = ["on_order"]

    def save_model(self, request: HttpRequest, obj: Product, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        with in_store(obj.store_id):
            reorder(obj)


class OrderNoteInline(admin.TabularInline):
    model = OrderNote
    readonly_fields = ["written_at"]
    extra = 0


@admin.register(Order)
class OrderAdmin(JobsMixin, admin.ModelAdmin):
    list_display = ["__str__", "store", "product", "quantity", "total", "status", "placed_at"]
    list_filter = ["store", "status", "card"]
    search_fields = ["email"]
    inlines = [OrderNoteInline]


@admin.register(Letter)
class LetterAdmin(admin.ModelAdmin):
    list_display = ["subject", "to", "store", "sent_at"]
    list_filter = ["store"]
