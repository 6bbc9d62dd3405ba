"""For the dashboard's own templates."""

import secrets

from django import template
from django.template.base import Parser, Token
from django.templatetags import i18n
from django.utils.html import format_html

from djbus import actions
from djbus.conf.language import CONTEXT
from djbus.dashboard import links, static
from djbus.dashboard.components import buttons, markup, tables
from djbus.insight.base.wording import error_name

register = template.Library()

register.filter("words", markup.words)
register.filter("cells", tables.cells_html)
register.filter("badge", markup.badge)
register.filter("breakable", markup.breakable)
register.filter("error_name", error_name)
register.simple_tag(links.to, name="bus_url")
register.simple_tag(static.url, name="bus_asset")


@register.simple_tag
def bus_button(name: str, **query: object) -> str:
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
