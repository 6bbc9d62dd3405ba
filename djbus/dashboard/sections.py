"""The dashboard's pages as a section of the admin's index and sidebar."""

from functools import wraps
from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpRequest

from djbus.conf import routes
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import links

PAGES = {
    "overview": _("Overview"),
    "jobs": _("Jobs"),
    "batches": _("Batches"),
    "queues": _("Queues"),
    "processes": _("Processes"),
    "events": _("Events"),
    "dlq": _("Dead jobs"),
    "locks": _("Locks"),
    "deploy": _("Deploy"),
    "recurring": _("Recurring"),
    "outbox": _("Outbox"),
    "insights": _("Insights"),
    "activity": _("Activity"),
}


def add_to_every_admin_site() -> None:
    """The admin has no hook for a section without models, so its method is wrapped."""
    original = AdminSite.get_app_list
    if hasattr(original, "lists_the_bus"):
        return

    @wraps(original)
    def get_app_list(site: AdminSite, request: HttpRequest, app_label: str | None = None) -> Any:
        apps = original(site, request, app_label)
        if app_label is None and routes.namespaces() and request.user.has_perm("djbus.view_bus"):
            apps.append(_section(request))
            apps.sort(key=lambda app: app["name"].lower())
        return apps

    get_app_list.lists_the_bus = True  # type: ignore[attr-defined]
    AdminSite.get_app_list = get_app_list  # type: ignore[assignment]


def _section(request: HttpRequest) -> dict[str, Any]:
    urls = {page: links.to(page) for page in PAGES}
    home = urls["overview"]
    if request.path != home:
        # The sidebar marks each link that the path contains, and every page's contains this one.
        urls["overview"] += "#content"
    entries = [
        {
            "model": None,
            "name": str(title),
            "object_name": page,
            "perms": {"add": False, "change": False, "delete": False, "view": True},
            "admin_url": urls[page],
            "add_url": None,
            "view_only": True,
        }
        for page, title in PAGES.items()
    ]
    section = {"name": str(_("Bus")), "app_label": "djbus", "app_url": home}
    return {**section, "has_module_perms": True, "models": entries}
