"""The two answers to a posted action: a question, or a report of what was done."""

from collections.abc import Callable, Iterable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect, retarget, trigger_client_event

from djbus.actions import Action
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import markup
from djbus.insight import activity, questions
from djbus.insight.base.wording import Phrase
from djbus.insight.health import holdups
from djbus.insight.questions import Question
from djbus.models import Activity


def is_answered(visit: Visit) -> bool:
    return "confirm" in visit.request.POST


def form_of(visit: Visit, kind: type[forms.Form], **initial: Any) -> forms.Form:
    return kind(visit.request.POST if is_answered(visit) else None, initial=initial)


def has_grown(visit: Visit, count: Callable[[], int]) -> bool:
    """Whether the action would reach more jobs than the question that was answered named."""
    counted = visit.request.POST.get("counted", "")
    return counted.isdecimal() and count() > int(counted[:18])


def ask(
    visit: Visit,
    question: Question,
    form: forms.Form | None = None,
    carried: Iterable[tuple[str, object]] = (),
    **more: object,
) -> HttpResponse:
    """The `carried` names and values come back with the answer."""
    urls = {"back": _back(visit), "url": visit.request.get_full_path()}
    context = {"question": question, "form": form or (), "carried": carried, **urls, **more}
    if visit.partial:
        return render(visit.request, "djbus/parts/question.html", context)
    page = layout.Content("parts/question", {**context, "whole_page": True}, question.title)
    return layout.show(visit, "jobs", page)


def conclude(visit: Visit, action: Action, entry: Activity | None, **parts: object) -> HttpResponse:
    """Report the row of Activity. Without one, give the action's refusal, filled with `parts`."""
    if entry is None:
        return report(visit, questions.phrase(action.refusal, **parts), done=False)
    return report(visit, activity.describe(entry) + holdups.after(entry))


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
