"""`djbus.stream`."""

import html
import json
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from asgiref.sync import sync_to_async
from django.core.serializers.json import DjangoJSONEncoder
from django.utils.functional import Promise
from django.utils.safestring import SafeData

from djbus import conf, signals
from djbus.conf import values
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, PayloadError
from djbus.streams import audience, frames, log, names, tickets
from djbus.tasks.reporting import job_signals

WINDOW = 0.05
LONGEST_WINDOW = 60


@dataclass(frozen=True)
class Stream:
    """A named channel to browsers, as `djbus.stream()` returns it.

    It has either `parts`, or the id of the `job` or `batch` that it is about.
    """

    name: str

    @property
    def parts(self) -> tuple[str, ...]:
        return names.parts_of(self.name)

    @property
    def job(self) -> str | None:
        return None if (number := names.id_in(self.name, "job")) is None else str(number)

    @property
    def batch(self) -> str | None:
        return None if (number := names.id_in(self.name, "batch")) is None else str(number)

    def send(
        self,
        data: object,
        event: str = "message",
        coalesce: str | int | None = None,
        window: float | timedelta | str = WINDOW,
        *,
        to: object = audience.EVERYONE,
        exclude: object = None,
    ) -> None:
        """Send a `SafeString` as HTML, other text escaped, and the rest as JSON, on commit.

            djbus.stream("order", 7).send({"status": "shipped"}, coalesce="status")

        Only the users in `to` get it, and the page that made the request `exclude` does not.
        """
        event = _read("event", _event, event)
        key = None if coalesce is None else _read("coalesce", _key, coalesce)
        seconds = _read("window", lambda one: values.duration(one, 0, LONGEST_WINDOW), window)
        is_json = not isinstance(data, str | Promise)
        text = _pack(data, is_json)
        users = _read("to", audience.read_users, to)
        chosen = audience.Audience(users, _read("exclude", audience.read_excluded, exclude))
        if users is not None and not users:
            return
        columns = audience.Addressed(event, text, chosen).columns()
        waiting = [chosen.coalescing_key(key), seconds] if key else [None, 0]
        caller = Caller()
        caller.run(Call("stream_send", [self.name, *columns[:2], is_json, *waiting, columns[2]]))
        log.place_on_commit(caller)
        sent = {"stream": self, "event": event, "data": data, "to": users}
        job_signals.send_about(f"the stream {self.name}", signals.stream_sent, **sent)

    async def asend(
        self,
        data: object,
        event: str = "message",
        coalesce: str | int | None = None,
        window: float | timedelta | str = WINDOW,
        *,
        to: object = audience.EVERYONE,
        exclude: object = None,
    ) -> None:
        await sync_to_async(self.send)(data, event, coalesce, window, to=to, exclude=exclude)

    def url(
        self,
        *,
        user: object = None,
        expires: float | timedelta | str | None = None,
        request: object = None,
    ) -> str:
        """Return the signed path for an `EventSource`, which misses nothing sent from now on.

        With `request`, it is for that request's user and page, as the template tag's is.
        """
        caller = Caller()
        # Connect first, or the time that connecting takes would be missing from the request's age.
        caller.connection.ensure_connection()
        caller.schema()
        position = log.position_ago(caller, tickets.age_of_request())
        user = getattr(request, "user", None) if user is None else user
        return tickets.issue(self.name, position, user, expires).url(request)


def stream(*parts: object, job: object = None, batch: object = None) -> Stream:
    """Name a stream, to send to it or to make its URL.

        djbus.stream("order", order.pk).send("Shipped", coalesce="status")

    The stream of a job or a batch also carries its state: `djbus.stream(result)`.
    """
    return Stream(names.of(parts, job, batch))


def _read(option: str, reader: Any, value: object) -> Any:
    try:
        return reader(value)
    except ValueError as error:
        raise InvalidOption(f"{option} of send() {error}.") from None


def _event(value: object) -> str:
    if (event := values.name(value)).startswith(frames.RESERVED_PREFIX):
        raise values.refusal(f'a name that does not begin with "{frames.RESERVED_PREFIX}"', value)
    return event


def _key(value: object) -> str:
    return values.name(str(value) if type(value) is int else value)


def _as_html(text: str) -> str:
    """Escape text as it is sent, since htmx and the progress bar take every message for HTML."""
    plain = str.__str__(text)
    return plain if isinstance(text, SafeData) else html.escape(plain, quote=False)


def _pack(data: object, is_json: bool) -> str:
    most = conf.current().max_payload
    try:
        if is_json:
            text = json.dumps(data, cls=DjangoJSONEncoder, ensure_ascii=False, allow_nan=False)
        else:
            text = _as_html(str(data))
        size = len(text) if len(text) > most else len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise PayloadError(f"Cannot send the message: {cause}.") from None
    if "\0" in text:
        raise PayloadError("Cannot send the message: it has a NUL character.")
    if size > most:
        raise PayloadError(
            f'Cannot send the message: it is over DJBUS["MAX_PAYLOAD"], {most:,} bytes.'
        )
    return frames.without_markup(text) if is_json else text
