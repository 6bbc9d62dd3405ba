"""Making an alert of a reason, with a link that works from outside the site."""

from urllib.parse import urlsplit

from django.conf import settings
from django.urls import get_script_prefix

from djbus import conf
from djbus.alerts.alert import Alert
from djbus.dashboard import places
from djbus.insight.base.reasons import Reason
from djbus.insight.base.shapes import plain
from djbus.runtime.logs import printable
from djbus.tasks.serialization.errors import cut

_LONGEST_SENTENCE = 1000


def of_reason(reason: Reason) -> Alert:
    sentence = cut(printable(str(reason)), _LONGEST_SENTENCE)
    return Alert(reason.code, plain(reason)["facts"], _link(reason), sentence=sentence)


def _link(reason: Reason) -> str:
    try:
        path = places.of_reason(reason)
    except Exception:  # noqa: BLE001
        # An alert must go out even if the project has no dashboard, or its URLs are broken.
        return ""
    if get_script_prefix() == "/":
        # Django sets the prefix only in the thread that starts it, and in requests.
        path = (settings.FORCE_SCRIPT_NAME or "").rstrip("/") + path
    site = conf.current().alerts.url or _guess_site()
    # The address may have been given with the prefix, or as that of the dashboard itself.
    given = urlsplit(site).path
    return site + (path.removeprefix(given) if path.startswith(f"{given}/") else path)


def _guess_site() -> str:
    hosts = (f"https://{host.lstrip('.')}" for host in settings.ALLOWED_HOSTS)
    for site in (*settings.CSRF_TRUSTED_ORIGINS, *hosts):
        # An internal name or an IP address is there for probes, and not for people.
        name = site.partition("://")[2].partition(":")[0]
        if "*" not in name and "." in name and not name[-1].isdigit():
            return str(site).rstrip("/")
    return ""
