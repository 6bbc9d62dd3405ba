"""Buttons that post an action. They work without the script too, through one shared form."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.actions import Action
from djbus.dashboard import links


def button(
    action: Action, about: object = "", label: object = "", /, **query: object
) -> SafeString:
    """`about` completes the label for someone who hears the button without its row."""
    url = links.to("action", action.path or action.name, **query)
    return format_html(
        '<button type="submit" class="bus-button{}" form="bus-form" formaction="{}" hx-post="{}" '
        'hx-target="#bus-dialog-body" hx-sync="#bus-form:drop"{}>{}{}</button>',
        " bus-danger" * action.destructive,
        url,
        url,
        " data-needs-selection" * (query.get("scope") == "selected"),
        label or action.label,
        format_html('<span class="visually-hidden"> {}</span>', about) if about else "",
    )
