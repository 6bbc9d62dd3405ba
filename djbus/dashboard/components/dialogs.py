"""The two answers to a posted action: a question, or a report of what was done."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect, retarget, trigger_client_event

from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import markup
from djbus.insight.base.wording import Phrase


class Question(NamedTuple):
    title: str
    consequence: object
    verb: object
    destructive: bool
    form: forms.Form
    carried: Iterable[tuple[str, object]] = ()


def is_answered(visit: Visit) -> bool:
    return "confirm" in visit.request.POST


def form_of(visit: Visit, kind: type[forms.Form], **initial: Any) -> forms.Form:
    return kind(visit.request.POST if is_answered(visit) else None, initial=initial)


def ask(visit: Visit, question: Question) -> HttpResponse:
    context = {"question": question, "back": _back(visit), "url": visit.request.get_full_path()}
    if visit.partial:
        return render(visit.request, "djbus/parts/question.html", context)
    return layout.show(visit, "jobs", layout.Content("question", context, question.title))


def report(
    visit: Visit, what: Phrase, *, done: bool = True, go_to: str = "", rest: str = ""
) -> HttpResponse:
    """`rest` is a button that takes up an action where it stopped."""
    text = format_html("{} {}", markup.words(what), rest) if rest else markup.words(what)
    if visit.partial and not go_to:
        response = render(visit.request, "djbus/parts/report.html", {"what": text, "done": done})
        return trigger_client_event(retarget(response, "#bus-report"), "bus:done")
    level = messages.SUCCESS if done else messages.WARNING
    messages.add_message(visit.request, level, text, fail_silently=True)
    redirect = HttpResponseClientRedirect if visit.partial else HttpResponseRedirect
    return redirect(go_to or _back(visit))


def _back(visit: Visit) -> str:
    back = visit.request.POST.get("next", "")
    safe = back.isprintable() and url_has_allowed_host_and_scheme(back, allowed_hosts=None)
    return back if safe and back.startswith("/") else links.to("overview")
