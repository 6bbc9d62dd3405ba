"""An object's jobs, on its own page in the admin."""

from typing import TYPE_CHECKING, Any

from django.contrib.admin import ModelAdmin
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.template.loader import select_template
from django.template.response import TemplateResponse

if TYPE_CHECKING:
    _Base = ModelAdmin[Any]
else:
    _Base = object


class JobsMixin(_Base):
    """Lists the jobs that are about an object below its form, with their reasons and actions.

    class OrderAdmin(JobsMixin, admin.ModelAdmin): ...
    """

    def render_change_form(
        self,
        request: HttpRequest,
        context: dict[str, Any],
        add: bool = False,
        change: bool = False,
        form_url: str = "",
        obj: Model | None = None,
    ) -> HttpResponse:
        # The dashboard imports models, which may not have loaded when this module is imported.
        from djbus.dashboard.components import object_jobs

        response = super().render_change_form(request, context, add, change, form_url, obj)
        if obj is None or add or context.get("is_popup"):
            return response
        if isinstance(response, TemplateResponse) and (jobs := object_jobs.html(request, obj)):
            own = response.template_name
            base = select_template(own) if isinstance(own, list | tuple) else own
            response.context_data = {**(response.context_data or {}), "bus_base": base}
            response.context_data["bus_jobs"] = jobs
            response.template_name = "djbus/object.html"
        return response

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        order = cls.__mro__
        if ModelAdmin in order and order.index(ModelAdmin) < order.index(JobsMixin):
            raise TypeError(f"{cls.__name__} must name JobsMixin before ModelAdmin in its bases.")
