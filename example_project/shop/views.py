from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from example_project.shop.checkout import approve, place_order
from example_project.shop.forms import OrderForm
from example_project.shop.models import Order, Product, Store
from example_project.shop.tasks.exports import download_link, export_orders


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
    if request.method == "POST":
        approve(found)
        return redirect(found)
    context = {"store": found.store, "stores": Store.objects.all(), "order": found}
    return render(request, "shop/order.html", context)


@require_POST
def start_export(request: HttpRequest, store: str) -> HttpResponse:
    get_object_or_404(Store, slug=store)
    job = export_orders.enqueue().id
    request.session["exports"] = [*request.session.get("exports", [])[-9:], job]
    return redirect("export", store, job)


def export(request: HttpRequest, store: str, job: int) -> HttpResponse:
    result = _own_export(request, job)
    context = {
        "store": get_object_or_404(Store, slug=store),
        "stores": Store.objects.all(),
        "export": result,
        "link": result.status == "SUCCESSFUL" and download_link(result.id),
    }
    return render(request, "shop/export.html", context)


def download(request: HttpRequest, store: str, job: int) -> HttpResponse:
    if (result := _own_export(request, job)).status != "SUCCESSFUL":
        raise Http404("The export has not succeeded.")
    return HttpResponse(result.return_value, content_type="text/csv")


def _own_export(request: HttpRequest, job: int) -> Any:
    if str(job) not in request.session.get("exports", []):
        raise Http404("You have started no such export.")
    return export_orders.get_result(str(job))
