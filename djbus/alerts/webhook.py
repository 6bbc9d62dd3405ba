"""Posting an alert as JSON, in the form of Slack's incoming webhooks."""

import base64
import html
import json
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from django.utils.encoding import iri_to_uri

from djbus.alerts.alert import Alert

_TIMEOUT = 10
_LONGEST_BLOCK = 3000


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and lose the alert with a status of 200."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


def _inert(text: str) -> str:
    """Slack takes <...> for a mention or a link, and other readers take a bare @name for one."""
    return html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")


def body(alert: Alert) -> dict[str, Any]:
    text = _inert(str(alert))
    shown = [{"type": "plain_text", "text": text[:_LONGEST_BLOCK], "emoji": False}]
    if "://" in alert.url and len(link := html.escape(alert.url, quote=False)) < _LONGEST_BLOCK - 2:
        shown.append({"type": "mrkdwn", "text": f"<{link}>", "verbatim": True})
    return {
        "text": f"{text}\n{html.escape(alert.url, quote=False)}".strip(),
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [{"type": "section", "text": one} for one in shown],
        "id": alert.id,
        "code": alert.code,
        "facts": alert.facts,
        "url": alert.url,
        "resolved": alert.resolved,
        "repeated": alert.repeated,
    }


def post(url: str, alert: Alert) -> None:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "djbus"}
    if login:
        pair = unquote(login if ":" in login else f"{login}:")
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    address = iri_to_uri(parts._replace(netloc=host).geturl())
    request = Request(address, json.dumps(body(alert)).encode(), headers)
    build_opener(_NoRedirects).open(request, timeout=_TIMEOUT).close()
