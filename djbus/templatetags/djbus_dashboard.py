"""For the dashboard's own templates.

Django imports every app's tags with its first template, so these import the dashboard on first use.
"""

import secrets
from functools import cache

from django import template
from django.template.base import Parser, Token
from django.templatetags import i18n
from django.utils.html import format_html
from django.utils.module_loading import import_string

from djbus.conf.language import CONTEXT
from djbus.dashboard import links, static

register = template.Library()


def _add_filter(name: str, dotted: str) -> None:
    load = cache(lambda: import_string(dotted))
    register.filter(name, lambda value: load()(value))


_add_filter("words", "djbus.dashboard.components.markup.words")
_add_filter("cells", "djbus.dashboard.components.tables.cells_html")
_add_filter("badge", "djbus.dashboard.components.markup.badge")
_add_filter("breakable", "djbus.dashboard.components.markup.breakable")
_add_filter("error_name", "djbus.insight.base.wording.error_name")
register.simple_tag(links.to, name="bus_url")
register.simple_tag(static.url, name="bus_asset")


@register.simple_tag
def bus_button(name: str, **query: object) -> str:
    from djbus import actions
    from djbus.dashboard.components import buttons

    return buttons.button(actions.ALL[name], **query)


@register.simple_tag
def bus_once() -> str:
    """The token by which the server knows a form that is sent twice."""
    return format_html('<input type="hidden" name="once" value="{}">', secrets.token_hex(12))


@register.tag("translate")
@register.tag("blocktranslate")
def translate_in_context(parser: Parser, token: Token) -> template.Node:
    """Django's tags of these names, with the context that all of djbus's messages have."""
    django_tag = i18n.register.tags[token.contents.split()[0]]
    contents = f'{token.contents} context "{CONTEXT}"'
    node: template.Node = django_tag(
        parser, Token(token.token_type, contents, token.position, token.lineno)
    )
    return node
