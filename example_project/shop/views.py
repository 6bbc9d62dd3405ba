from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from example_project.shop.checkout import place_order
from example_project.shop.forms import OrderForm
from example_project.shop.models import Order, Product, Store


def home(request: HttpRequest) -> HttpResponse:
    if (first := Store.objects.first()) is None:
        raise Http404("There is no store. Add one in the admin.")
    return redirect(first)


def storefront(request: HttpRequest, store: str) -> HttpResponse:
    form = OrderForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        return redirect(place_order(**form.cleaned_data))
    context = {
        "store": get_object_or_404(Store, slug=store),
        "stores": Store.objects.all(),
        "products": Product.objects.here(),
        "orders": Order.objects.here().select_related("product")[:10],
        "form": form,
    }
    return render(request, "shop/storefront.html", context)


def order(request: HttpRequest, store: str, order_id: UUID) -> HttpResponse:
    found = get_object_or_404(Order.objects.here(), id=order_id)
    context = {"store": found.store, "stores": Store.objects.all(), "order": found}
    return render(request, "shop/order.html", context)
