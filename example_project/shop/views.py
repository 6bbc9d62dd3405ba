from typing import Any
from uuid import UUID

import django
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.html import format_html
from django.views.decorators.http import require_POST

import djbus
from example_project.shop.checkout import approve, place_order
from example_project.shop.forms import OrderForm, RemarkForm
from example_project.shop.models import Order, Product, Store
from example_project.shop.tasks.exports import download_link, export_orders

if django.VERSION >= (6, 0):
    from django.tasks.exceptions import TaskResultDoesNotExist
else:
    from django_tasks.exceptions import TaskResultDoesNotExist


def home(request: HttpRequest) -> HttpResponse:
    if (first := Store.objects.first()) is None:
        raise Http404("There is no store. Add one in the admin.")
    return redirect(first)


def storefront(request: HttpRequest, store: str) -> HttpResponse:
    form = OrderForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        placed = place_order(**form.cleaned_data)
        notice = format_html("<li><b>Staff only:</b> {} has ordered.</li>", placed.email)
        djbus.stream("counter", store).send(notice, to=User.objects.filter(is_staff=True))
        return redirect(placed)
    context = {
        "store": get_object_or_404(Store, slug=store),
        "stores": Store.objects.all(),
        "products": Product.objects.here(),
        "orders": Order.objects.here().select_related("product")[:10],
        "form": form,
    }
    return render(request, "shop/storefront.html", context)


@require_POST
def say(request: HttpRequest, store: str) -> HttpResponse:
    get_object_or_404(Store, slug=store)
    form = RemarkForm(request.POST)
    if not form.is_valid():
        return HttpResponseBadRequest("Say something, in at most 200 characters.")
    text = form.cleaned_data["text"]
    # The page that said it shows the response, and every other page gets the message.
    djbus.stream("counter", store).send(format_html("<li>{}</li>", text), exclude=request)
    return HttpResponse(format_html("<li><b>You:</b> {}</li>", text))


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
    request.session["exports"] = [*request.session.get("exports", [])[-9:], [store, job]]
    return redirect("export", store, job)


def export(request: HttpRequest, store: str, job: int) -> HttpResponse:
    result = _own_export(request, store, job)
    context = {
        "store": get_object_or_404(Store, slug=store),
        "stores": Store.objects.all(),
        "export": result,
        "link": result and result.status == "SUCCESSFUL" and download_link(result.id),
    }
    return render(request, "shop/export.html", context, status=200 if result else 410)


def download(request: HttpRequest, store: str, job: int) -> HttpResponse:
    if (result := _own_export(request, store, job)) is None:
        return export(request, store, job)
    if result.status != "SUCCESSFUL":
        raise Http404("The export has not succeeded.")
    return HttpResponse(result.return_value, content_type="text/csv")


def _own_export(request: HttpRequest, store: str, job: int) -> Any:
    """Give the export's result, or None once `KEEP_FINISHED` has passed and it is deleted."""
    if [store, str(job)] not in request.session.get("exports", []):
        raise Http404("You have started no such export in this store.")
    try:
        return export_orders.get_result(str(job))
    except TaskResultDoesNotExist:
        return None
