"""Makes the page of a job or a batch refresh as soon as its state changes."""

import json

from django.utils.html import format_html

from djbus.dashboard.access import Visit
from djbus.db.caller import Caller
from djbus.streams import names, states, tickets
from djbus.streams.handle import Stream


def marker(visit: Visit, watched: Stream) -> str:
    """An element that gives `bus.js` the stream and the state shown. Empty once it has ended."""
    state = states.read(Caller(), [watched.name])[watched.name]
    if json.loads(state)["ended"]:
        return ""
    # The stream's messages are for the project's user, so this visitor gets only its state.
    ticket = tickets.issue(names.state_only(watched.name), None, visit.request.user)
    url = ticket._replace(permission="djbus.view_bus").url()
    return format_html(
        '<span id="bus-watch" data-url="{}" data-state="{}" hidden></span>', url, state
    )
