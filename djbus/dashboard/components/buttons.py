"""Buttons that post an action. They work without the script too, through one shared form."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.dashboard import links

DESTRUCTIVE = {
    "batch_cancel",
    "cancel",
    "discard",
    "purge",
    "delete",
    "release",
    "delivery_discard",
    "retire",
    "stop",
    "process_stop",
}


def button(action: str, label: object, /, about: object = "", **query: object) -> SafeString:
    """`about` completes the label for someone who hears the button without its row."""
    url = links.to("action", action, **query)
    return format_html(
        '<button type="submit" class="bus-button{}" form="bus-form" formaction="{}" hx-post="{}" '
        'hx-target="#bus-dialog-body" hx-sync="#bus-form:drop"{}>{}{}</button>',
        " bus-danger" * (action in DESTRUCTIVE),
        url,
        url,
        " data-needs-selection" * (query.get("scope") == "selected"),
        label,
        format_html('<span class="visually-hidden"> {}</span>', about) if about else "",
    )
