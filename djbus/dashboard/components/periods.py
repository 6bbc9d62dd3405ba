"""The tabs that choose how far back a page's figures go."""

from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit

_TITLES = {
    "1h": _("1 hour"),
    "6h": _("6 hours"),
    "24h": _("24 hours"),
    "7d": _("7 days"),
    "30d": _("30 days"),
}


def chosen(visit: Visit, default: str) -> str:
    typed = "".join(visit.request.GET.get("period", "").lower().split())
    return typed if typed in _TITLES else default


def tabs(visit: Visit, period: str) -> list[tuple[object, str, bool]]:
    return [
        (title, links.here(visit.request, period=key, page=None), key == period)
        for key, title in _TITLES.items()
    ]
