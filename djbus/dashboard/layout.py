"""A page in the admin's chrome, the lists on it, and what makes it refresh."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from django.db import ProgrammingError
from django.http import HttpResponse
from django.shortcuts import render
from django.utils.html import format_html
from django.views.decorators.http import require_safe
from psycopg.errors import UndefinedColumn, UndefinedFunction, UndefinedTable

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit, guarded
from djbus.dashboard.sections import PAGES, navigation
from djbus.db.caller import Caller
from djbus.exceptions import NotConfigured
from djbus.insight.base.paging import LAST_PAGE, PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.table_locks import TableLocked
from djbus.insight.base.wording import number
from djbus.streams import names, states, tickets
from djbus.streams.handle import Stream

P = ParamSpec("P")
T = TypeVar("T")


class Content(NamedTuple):
    template: str
    context: Mapping[str, Any]
    title: str = ""
    status: int = 200


def show(visit: Visit, section: str, content: Content) -> HttpResponse:
    """A refresh gets only the page's own template, without the frame around it."""
    request, live = visit.request, f"djbus/{content.template}.html"
    context = {
        **({} if visit.partial else visit.site.each_context(request)),
        "live_template": live,
        "title": content.title or PAGES[section],
        "subtitle": None,
        "request": request,
        "visit": visit,
        "section": section,
        "navigation": navigation,
        **content.context,
    }
    # A page that refreshes should learn that its job has gone, not that refreshing failed.
    status = 200 if visit.partial and content.status == 404 else content.status
    response = render(
        request, live if visit.partial else "djbus/frame.html", context, status=status
    )
    response["Bus-Page"] = section
    return response


def advice_on(error: NotConfigured | ProgrammingError) -> str:
    """What to do about a database that is not ready. Any other error is raised again."""
    if isinstance(error, NotConfigured):
        return str(error)
    if not isinstance(error.__cause__, UndefinedTable | UndefinedColumn | UndefinedFunction):
        raise error
    advice = _("djbus's tables seem out of date (%(fault)s). Run `manage.py migrate%(flag)s`.")
    alias = conf.current().database
    flag = "" if alias == "default" else f" --database {alias}"
    return advice % {"fault": str(error).partition("\n")[0], "flag": flag}


def page(
    section: str,
) -> Callable[[Callable[Concatenate[Visit, Snapshot, P], Content]], Callable[..., HttpResponse]]:
    """A view that reads from one snapshot."""

    def decorate(read: Callable[Concatenate[Visit, Snapshot, P], Content]) -> Any:
        @wraps(read)
        def view(visit: Visit, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
            try:
                with reading() as snapshot:
                    content = read(visit, snapshot, *args, **kwargs)
            except TableLocked as error:
                # A page that refreshes should show the lock, not that refreshing failed.
                status = 200 if visit.partial else 503
                content = Content("notice", {"notice": str(error)}, status=status)
            except (NotConfigured, ProgrammingError) as error:
                content = Content("notice", {"notice": advice_on(error)}, status=503)
            return show(visit, section, content)

        return require_safe(guarded(view))

    return decorate


class PageLinks(NamedTuple):
    label: str
    previous: str | None
    next: str | None
    note: str


def page_number(visit: Visit, name: str = "page") -> int:
    text = visit.request.GET.get(name, "").strip()
    return min(max(int(text), 1), LAST_PAGE) if re.fullmatch(r"\d{1,9}", text) else 1


def cut(visit: Visit, everything: Sequence[T], name: str = "page") -> Page[T]:
    """The page of a list that the address asks for."""
    return Page.cut(everything, page_number(visit, name))


def pager(visit: Visit, shown: Page[Any], name: str = "page") -> PageLinks | None:
    def link(to: int) -> str:
        return links.here(visit.request, **{name: to if to > 1 else None, "open": None})

    if shown.number == 1 and not shown.has_more:
        return None
    first = (shown.number - 1) * PAGE_SIZE
    label = _("%(first)s to %(last)s") % {
        "first": number(first + 1),
        "last": number(first + len(shown.rows)),
    }
    at_the_end = shown.number == LAST_PAGE and shown.has_more
    return PageLinks(
        label if shown.rows else _("Past the end"),
        link(shown.number - 1 if shown.rows else 1) if shown.number > 1 else None,
        link(shown.number + 1) if shown.has_more and not at_the_end else None,
        _("Lists stop here. Narrow the filters to see the rest.") if at_the_end else "",
    )


def watch_marker(visit: Visit, watched: Stream) -> str:
    """Has `bus.js` refresh as soon as a job or a batch changes state. Empty once it has ended."""
    state = states.read(Caller(), [watched.name])[watched.name]
    if json.loads(state)["ended"]:
        return ""
    # The stream's messages are for the project's user, so this visitor gets only its state.
    ticket = tickets.issue(names.state_only(watched.name), None, visit.request.user)
    url = ticket._replace(permission="djbus.view_bus").url()
    return format_html(
        '<span id="bus-watch" data-url="{}" data-state="{}" hidden></span>', url, state
    )
