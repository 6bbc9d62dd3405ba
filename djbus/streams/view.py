"""The address that browsers connect to."""

import asyncio
import inspect
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable
from typing import Any
from weakref import WeakKeyDictionary

from asgiref.sync import async_to_sync, sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.db import InterfaceError, OperationalError, connections
from django.http import HttpRequest, HttpResponse, HttpResponseForbidden, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_GET

from djbus import conf, private_apis
from djbus.conf import routes
from djbus.streams import audience, frames, hub, replay
from djbus.streams.handle import Stream
from djbus.streams.tickets import Ticket

logger = logging.getLogger("djbus")

KEEP_ALIVE = 15.0
# An event loop may fire a timer this many seconds early.
_TIMER_SLACK = 0.02
# A response ends after this long, so that the browser reconnects and is authorized again.
LONGEST_RESPONSE = 600.0
# Each check may open a database connection, and after a restart all browsers come at once.
_CHECKS_AT_ONCE = 8
_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-store, no-transform",
    # These two keep nginx from buffering it, and GZipMiddleware from compressing it.
    "X-Accel-Buffering": "no",
    "Content-Encoding": "identity",
}
_LAST_ID = re.compile(r"\s*([0-9]{1,18})(?:\.([0-9a-f]{1,8}))?\s*")
_check_semaphores: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()


@routes.standalone
@require_GET
async def stream(request: HttpRequest, token: str) -> HttpResponseBase:
    if (ticket := Ticket.read(token)) is None:
        return _refusal("This is not the address of a stream.")
    if time.time() >= ticket.expires_at:
        # A script cannot read an error status from an EventSource, so this is an event.
        return HttpResponse(frames.expired(), headers=_HEADERS)
    try:
        return await _serve(request, ticket)
    except (OperationalError, InterfaceError) as error:
        # A browser gives up after an error status, but retries after an empty stream.
        cause = " ".join(str(error).split())
        logger.warning("A stream cannot use the database, so its browser will retry: %s", cause)
        return HttpResponse(frames.OPENING, headers=_HEADERS)


async def _serve(request: HttpRequest, ticket: Ticket) -> HttpResponseBase:
    can_stay = isinstance(request, ASGIRequest)
    user = None
    # Whoever is logged in gets their own messages even at an address that is bound to nobody.
    if ticket.user or request.COOKIES or conf.current().streams.authorize:
        loop = asyncio.get_running_loop()
        async with _check_semaphores.setdefault(loop, asyncio.Semaphore(_CHECKS_AT_ONCE)):
            is_allowed, user = await sync_to_async(_admit)(request, ticket, can_stay)
        if not is_allowed:
            return _refusal("This stream is not for you.")
    reader = audience.Reader(user, audience.pages_in(",".join(request.GET.getlist("page"))))
    last = _LAST_ID.fullmatch(request.headers.get("Last-Event-ID") or request.GET.get("after", ""))
    # What was sent before the address was made is not its holder's to read.
    position = max(int(last[1]), ticket.position or 0) if last else ticket.position
    if can_stay:
        return StreamingHttpResponse(_response_body(ticket, position, reader), headers=_HEADERS)
    seen_state = (last and last[2]) or ""
    body = await sync_to_async(replay.whole_response)(ticket.stream, position, seen_state, reader)
    return HttpResponse(body, headers=_HEADERS)


def _refusal(text: str) -> HttpResponse:
    return HttpResponseForbidden(text, content_type="text/plain")


def _admit(request: HttpRequest, ticket: Ticket, will_stay: bool) -> tuple[bool, str | None]:
    """Say whether the request may connect, and give the id of its user if it has one."""
    try:
        user: Any = getattr(request, "user", None)
        user_id = str(user.pk) if user and user.is_authenticated else None
        is_owner = not ticket.user or user_id == ticket.user
        return is_owner and _allows(request, ticket, user), user_id
    finally:
        if will_stay:
            _close_connections()


def _allows(request: HttpRequest, ticket: Ticket, user: Any) -> bool:
    if ticket.permission:
        return bool(user.has_perm(ticket.permission))
    check = conf.current().streams.check()
    answer = check is None or check(request, Stream(ticket.stream))
    # A decorator can hide that the check is async, and a coroutine would count as a yes.
    return bool(async_to_sync(_awaited)(answer) if inspect.isawaitable(answer) else answer)


async def _awaited(answer: Awaitable[object]) -> object:
    return await answer


def _close_connections() -> None:
    """Close the request's connections, which Django would keep until the response ends."""
    for connection in connections.all(initialized_only=True):
        # Closing would break an open transaction, such as that of a TestCase.
        if not connection.in_atomic_block:
            connection.close()


async def _give_up_thread() -> None:
    """End the thread that Django keeps for this request. It makes another if it needs one."""
    if private_apis.sync_thread():
        await sync_to_async(_close_connections)()
        private_apis.end_sync_thread()


async def _response_body(
    ticket: Ticket, position: int | None, reader: audience.Reader
) -> AsyncIterator[bytes]:
    await _give_up_thread()
    viewer = hub.Viewer(ticket.stream, position, reader)
    ends_at = viewer.loop.time() + min(ticket.expires_at - time.time(), LONGEST_RESPONSE)
    source, timer = hub.join(viewer), None
    try:
        yield frames.OPENING
        while not viewer.is_dropped and (now := viewer.loop.time()) < ends_at:
            # The timer is not reset by each message, as that would cost as much as sending it.
            if timer is None or timer.when() <= now + _TIMER_SLACK:
                timer = viewer.loop.call_at(min(ends_at, now + KEEP_ALIVE), viewer.ready.set)
            await viewer.ready.wait()
            viewer.ready.clear()
            yield source.take(viewer)
    finally:
        if timer:
            timer.cancel()
        source.leave(viewer)
