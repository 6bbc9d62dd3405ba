"""Who may see and do what. The admin's login decides who gets in at all."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import wraps
from typing import Concatenate, ParamSpec
from urllib.parse import urlsplit

from django.contrib.admin import AdminSite
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import get_resolver, get_urlconf, reverse
from django.utils import timezone
from django.utils.cache import patch_vary_headers
from django.utils.http import urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from djbus.actions import Action
from djbus.conf import routes, values
from djbus.dashboard import links
from djbus.exceptions import JobNotFound, NotConfigured
from djbus.insight.base import privacy
from djbus.tasks import ids
from djbus.tasks.serialization.errors import storable

P = ParamSpec("P")


@dataclass(frozen=True)
class Visit:
    request: HttpRequest
    site: AdminSite
    # Asked for by htmx, which wants only the part that changes.
    partial: bool
    may_operate: bool
    sees_payloads: bool
    # The zone that the project has chosen for this request. An action then runs in the browser's.
    zone: tzinfo = field(default_factory=timezone.get_current_timezone)

    def typed(self, name: str) -> str:
        """A parameter of the address, as text that a query can take."""
        return storable(self.request.GET.get(name, "").strip(), 500)

    def id_in(self, name: str) -> int:
        """An id in the address. Only buttons make these, so a bad one gets no explanation."""
        for number in valid_ids([self.typed(name)]):
            return number
        raise Http404

    def name_in(self, name: str) -> str:
        """The name of a queue, a task or an entry in the address."""
        try:
            return values.name(self.request.GET.get(name))
        except ValueError:
            raise Http404 from None

    @property
    def operator(self) -> str:
        return str(self.request.user.get_username())

    def may(self, action: Action) -> bool:
        return self.may_operate and (self.sees_payloads or not action.needs_payloads)


def valid_ids(typed: Iterable[str]) -> Iterator[int]:
    for text in typed:
        with suppress(JobNotFound):
            yield ids.job_id(text)


def admin_sites() -> list[AdminSite]:
    """The admin sites that the project's URLs lead to, the one named "admin" first."""
    sites: list[AdminSite] = []
    for namespace in sorted(routes.namespaces("admin"), key=lambda name: name != "admin"):
        resolver = get_resolver(get_urlconf())
        for part in namespace.split(":"):
            resolver = resolver.namespace_dict[part][1]
        views = (getattr(pattern, "callback", None) for pattern in resolver.url_patterns)
        sites += [view.admin_site for view in views if hasattr(view, "admin_site")][:1]  # type: ignore[union-attr]
    return sites


def may_view(request: HttpRequest) -> bool:
    """Whether `guarded` would let the caller in."""
    sites = admin_sites() if hasattr(request, "user") else []
    is_staff = bool(sites) and sites[0].has_permission(request)
    return is_staff and request.user.has_perm("djbus.view_bus")


def guarded(view: Callable[Concatenate[Visit, P], HttpResponse]) -> Callable[..., HttpResponse]:
    """Let only staff with `djbus.view_bus` reach a view."""

    @wraps(view)
    def guard(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
        if not (sites := admin_sites()):
            raise NotConfigured(links.NEEDS_ADMIN)
        htmx = HtmxDetails(request)
        # Only the first site decides, as another may ask less, such as no second factor.
        site = sites[0]
        if not site.has_permission(request):
            return _to_login(request, site, htmx)
        allows = request.user.has_perm
        if not allows("djbus.view_bus"):
            raise PermissionDenied
        request.current_app = site.name
        _join_arguments(request)
        partial = bool(htmx) and not htmx.history_restore_request
        visit = Visit(
            request, site, partial, allows("djbus.operate_bus"), allows("djbus.view_payloads")
        )
        with privacy.reader(sees_payloads=visit.sees_payloads):
            response = view(visit, *args, **kwargs)
        patch_vary_headers(response, ["HX-Request"])
        return response

    # Pages read in a snapshot of their own, and actions commit batch by batch.
    return routes.standalone(never_cache(csrf_protect(guard)))


def _join_arguments(request: HttpRequest) -> None:
    """Links and buttons keep one value of each parameter, so several of `arg` become one."""
    if len(given := request.GET.getlist("arg")) > 1:
        query = request.GET.copy()
        query["arg"] = ", ".join(filter(str.strip, given))
        request.GET = query  # type: ignore[assignment]


def _to_login(request: HttpRequest, site: AdminSite, htmx: HtmxDetails) -> HttpResponse:
    back = request.get_full_path() if request.method == "GET" else links.to("overview")
    if page := htmx.current_url_abs_path:
        back = urlsplit(page)._replace(fragment="").geturl()
    login = f"{reverse('admin:login', current_app=site.name)}?{urlencode({'next': back})}"
    if not htmx:
        return HttpResponseRedirect(login)
    # htmx would follow a redirect, and put the login form inside the page.
    return HttpResponseClientRedirect(login, headers={"Bus-Login": "1"})
