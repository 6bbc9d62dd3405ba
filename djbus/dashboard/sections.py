"""The dashboard's pages, in its own navigation and in the admin's index and sidebar."""

from functools import wraps
from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpRequest

from djbus.conf import routes
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import links

GROUPS = (
    (
        _("Monitor"),
        {"overview": _("Overview"), "insights": _("Insights"), "activity": _("Activity")},
    ),
    (
        _("Work"),
        {
            "jobs": _("Jobs"),
            "tasks": _("Tasks"),
            "batches": _("Batches"),
            "dlq": _("Dead jobs"),
        },
    ),
    (
        _("Capacity"),
        {"queues": _("Queues"), "processes": _("Processes"), "locks": _("Locks")},
    ),
    (
        _("Triggers"),
        {
            "events": _("Events"),
            "outbox": _("Outbox"),
            "recurring": _("Recurring"),
            "deploy": _("Deploy"),
        },
    ),
)
PAGES = {page: title for _group, pages in GROUPS for page, title in pages.items()}


def navigation() -> list[tuple[object, list[tuple[str, object, str]]]]:
    """Each group's title, with the name, the title and the URL of its pages."""
    return [
        (group, [(page, title, links.to(page)) for page, title in pages.items()])
        for group, pages in GROUPS
    ]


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
    home = links.to("overview")
    is_inside = request.resolver_match and "djbus" in request.resolver_match.app_names
    # The dashboard's own pages have their navigation, which the sidebar must not repeat.
    listed = {"overview": _("Jobs and events")} if is_inside else PAGES
    entries = [
        {
            "model": None,
            "name": str(title),
            "object_name": page,
            "perms": {"add": False, "change": False, "delete": False, "view": True},
            "admin_url": links.to(page),
            "add_url": None,
            "view_only": True,
        }
        for page, title in listed.items()
    ]
    section = {"name": str(_("Bus")), "app_label": "djbus", "app_url": home}
    return {**section, "has_module_perms": True, "models": entries}
