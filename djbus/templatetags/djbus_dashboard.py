"""For the dashboard's own templates."""

from django import template

from djbus.dashboard import buttons, links, markup, static, tables

register = template.Library()

register.filter("words", markup.words)
register.filter("cells", tables.cells)
register.filter("badge", markup.badge)
register.filter("breakable", markup.breakable)
register.simple_tag(links.to, name="bus_url")
register.simple_tag(static.url, name="bus_asset")
register.simple_tag(buttons.button, name="bus_button")
