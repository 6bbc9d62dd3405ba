"""`{% load djbus %}`: live streams in a project's own pages."""

import json
from datetime import timedelta

from django import template
from django.utils.html import format_html

from djbus.conf.language import gettext as _
from djbus.dashboard import static
from djbus.exceptions import InvalidOption
from djbus.streams import replay, tickets
from djbus.streams.handle import stream

register = template.Library()


@register.simple_tag(takes_context=True)
def djbus_stream(
    context: template.Context,
    *parts: object,
    job: object = None,
    batch: object = None,
    user: object = None,
    expires: float | timedelta | str | None = None,
) -> str:
    """A stream's URL for the request's user: `sse-connect="{% djbus_stream "order" 7 %}"`."""
    watched = stream(*parts, job=job, batch=batch)
    return watched.url(user=user, expires=expires, request=_request(context))


@register.simple_tag(takes_context=True)
def djbus_script(context: template.Context) -> str:
    """Has htmx resume a stream where it left off, and reloads the page if that is too late."""
    nonce = context.get("csp_nonce")
    attribute = "" if nonce is None else format_html(' nonce="{}"', nonce)
    return format_html('<script src="{}"{}></script>', static.url("streams.js"), attribute)


@register.simple_tag(takes_context=True)
def djbus_progress(
    context: template.Context,
    subject: object = None,
    *,
    job: object = None,
    batch: object = None,
    user: object = None,
) -> str:
    """A live progress bar: `{% djbus_progress result %}`, or `{% djbus_progress job=id %}`."""
    is_id = isinstance(subject, str | int)
    parts = () if subject is None or is_id else (subject,)
    watched = stream(*parts, job=subject if is_id else job, batch=batch)
    if watched.parts:
        raise InvalidOption("{% djbus_progress %} takes a job or a batch.")
    # The job may have sent its message before this page was asked for.
    ticket = tickets.issue(watched.name, replay.ALL_KEPT, _viewer(context, user))
    return format_html(
        '<djbus-progress src="{}" data-words="{}"><progress aria-label="{}"></progress> '
        '<span role="status"></span><div></div></djbus-progress>{}',
        ticket.url(_request(context)),
        json.dumps(_words(), ensure_ascii=False),
        _("Progress"),
        djbus_script(context),
    )


def _viewer(context: template.Context, user: object) -> object:
    """The user that a tag names, or else the one that the page is rendered for."""
    return getattr(_request(context), "user", None) if user is None else user


def _request(context: template.Context) -> object:
    return getattr(context, "request", None) or context.get("request")


def _words() -> dict[str, str]:
    """By state. They are for the project's users, who know nothing of queues."""
    return {
        **dict.fromkeys(("ready", "scheduled", "blocked"), _("Waiting")),
        **dict.fromkeys(("dead", "failed", "expired"), _("Failed")),
        **dict.fromkeys(("cancelled", "discarded"), _("Cancelled")),
        "retrying": _("Trying again soon"),
        "running": _("Running"),
        "succeeded": _("Done"),
        "gone": _("Ended"),
        "refused": _("Reload the page to see the progress."),
    }
