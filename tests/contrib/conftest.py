import asyncio
import email.policy
import threading

import django
import pytest
from aiosmtpd.smtp import SMTP

QUEUED = "djbus.contrib.mail.EmailBackend"
REAL = "django.core.mail.backends.smtp.EmailBackend"


class Server:
    """An SMTP server's handler. `replies` has the next answers to an address or a command."""

    def __init__(self):
        self.received, self.replies = [], {}

    @property
    def recipients(self):
        return [one.rcpt_tos for one in self.received]

    def parsed(self, index=-1):
        return email.message_from_bytes(self.received[index].content, policy=email.policy.default)

    def _reply(self, to):
        return self.replies[to].pop(0) if self.replies.get(to) else None

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not (refusal := self._reply(address)):
            envelope.rcpt_tos.append(address)
        return refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if not (refusal := self._reply("DATA")):
            self.received.append(envelope)
        return refusal or "250 OK"

    async def handle_AUTH(self, server, session, envelope, arguments):
        return self._reply("AUTH") or "235 OK"

    async def handle_QUIT(self, server, session, envelope):
        return self._reply("QUIT") or "221 Bye"


@pytest.fixture
def smtp():
    handler, loop = Server(), asyncio.new_event_loop()

    def session():
        return SMTP(handler, hostname="test", auth_require_tls=False, data_size_limit=0, loop=loop)

    listener = loop.run_until_complete(loop.create_server(session, "127.0.0.1", 0))
    handler.port = listener.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield handler
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    listener.close()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()


@pytest.fixture
def route(db, settings, smtp):
    """Sets the backends, with `MAILERS` where Django has it. Mail is queued for `smtp` at first."""

    def set_backends(first=QUEUED, real=REAL, *, with_mailers=django.VERSION >= (6, 1), **options):
        options = {"host": "127.0.0.1", "port": smtp.port, **options}
        if with_mailers:
            entry = {"BACKEND": real, "OPTIONS": options if real == REAL else {}}
            queued = {"BACKEND": QUEUED, "OPTIONS": {"using": "real"}}
            settings.MAILERS = {"default": queued if first == QUEUED else entry, "real": entry}
            return
        if hasattr(settings, "MAILERS"):
            del settings.MAILERS
        settings.EMAIL_BACKEND, settings.DJBUS = first, {"EMAIL_BACKEND": real}
        settings.EMAIL_HOST, settings.EMAIL_PORT = options["host"], options["port"]
        settings.EMAIL_HOST_USER = options.get("username", "")
        settings.EMAIL_HOST_PASSWORD = options.get("password", "")

    set_backends()
    return set_backends
