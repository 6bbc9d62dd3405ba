"""Web processes that report their revision, so that deploy tasks wait for them too."""

import logging
import os
import socket
from collections.abc import Callable
from time import monotonic
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.db import transaction
from django.http import HttpRequest

from djbus import conf
from djbus.conf import revision
from djbus.db.caller import Caller
from djbus.store.fleet import processes
from djbus.store.fleet.processes import Registration

logger = logging.getLogger("djbus")


class RevisionMiddleware:
    """Reports this web process's revision: `MIDDLEWARE += ["djbus.RevisionMiddleware"]`.

    One request in each quarter of a lease writes a row. The others only read a clock.
    """

    sync_capable = async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._get_response = get_response
        # Read it at once, while the files on disk are those that this process has loaded.
        self._revision = revision.name()
        self._registration: Registration | None = None
        self._report_at = 0.0
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        if (now := monotonic()) < self._report_at:
            return self._get_response(request)
        self._report_at = now + conf.current().lease / 4
        if self._is_async:
            return self._report_first(request)
        self._report()
        return self._get_response(request)

    async def _report_first(self, request: HttpRequest) -> Any:
        await sync_to_async(self._report)()
        return await self._get_response(request)

    def _report(self) -> None:
        pid = os.getpid()
        # A server may fork after it has loaded the middleware.
        if self._registration is None or self._registration.pid != pid:
            name = processes.process_name(pid, processes.new_nonce())
            host = socket.gethostname()
            self._registration = Registration(
                name, None, "web", host, pid, self._revision, ready=True
            )
        caller = Caller()
        try:
            with transaction.atomic(caller.alias):
                processes.beat(caller, [self._registration], conf.current().lease)
        except Exception as error:  # noqa: BLE001
            # No error may fail the request, not even that of a test which forbids queries.
            logger.warning("This web process could not report its revision: %s", error)
