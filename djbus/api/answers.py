"""A call of a tool that a request makes, on that request's own thread and connection."""

import threading
from collections.abc import Mapping
from typing import Any

from djbus import conf
from djbus.insight.base.shapes import Shape
from djbus.mcp import calls

_turns = threading.BoundedSemaphore(calls.MOST_AT_ONCE)


def answer(tool: calls.Tool, arguments: Mapping[str, Any]) -> Shape:
    withheld = None if conf.current().api_payloads else 'DJBUS["API_PAYLOADS"] is off'
    with _turns:
        return calls.answer(tool, arguments, withheld=withheld)
