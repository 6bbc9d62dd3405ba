"""The dashboard deep in a project's own namespace, beside an admin site of its own."""

from django.contrib.admin import AdminSite
from django.urls import include, path


class Office(AdminSite):
    site_header = "Back office"

    def has_permission(self, request):
        return super().has_permission(request) and request.user.get_username() != "banned"


inner = [path("jobs/bus/", include("djbus.urls", namespace="work"))]
urlpatterns = [path("office/", Office("office").urls), path("ops/", include((inner, "ops")))]
