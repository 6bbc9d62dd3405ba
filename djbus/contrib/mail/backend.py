"""The mail backend that makes a job of each message."""

import asyncio
import logging
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.db import Error, connections, transaction
from django.utils.log import AdminEmailHandler

from djbus import conf
from djbus.contrib.mail import mailers, messages
from djbus.contrib.mail.tasks import deliver
from djbus.exceptions import InvalidOption, NotConfigured
from djbus.models import QueuedMail

logger = logging.getLogger("djbus")
# A message's row, and the arguments of its job.
Prepared = tuple[QueuedMail, dict[str, Any]]


class EmailBackend(mailers.QueuingBackend):
    """Enqueue each message in the current transaction. A worker sends it with the real backend.

    MAILERS = {
        "default": {"BACKEND": "djbus.contrib.mail.EmailBackend", "OPTIONS": {"using": "smtp"}},
        "smtp": {"OPTIONS": {"host": "mail.example.com"}},
    }
    """

    def __init__(
        self, fail_silently: bool = False, *, using: str | None = None, **options: Any
    ) -> None:
        of_django = ("alias", "_ignore_unknown_kwargs")
        super().__init__(**{name: options.pop(name) for name in of_django if name in options})
        if given := [name for name, value in options.items() if value is not None]:
            raise InvalidOption(
                f"djbus's mail backend cannot pass {', '.join(given)} on to a worker. "
                "Give the real backend such options in the settings."
            )
        self.fail_silently, self.using = fail_silently, using

    @classmethod
    def djbus_fault(cls, options: dict[str, Any]) -> str | None:
        """What the system check should say against these options, or the real backend."""
        try:
            mailers.real_backend(cls(**options).using)
        except (ImproperlyConfigured, ValueError) as error:
            return str(error)
        return None

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        """Give the number of messages that were enqueued. If one is refused, none is."""
        real = mailers.real_backend(self.using)
        if _is_error_report() or any(hasattr(one, "djbus_is_urgent") for one in email_messages):
            real.fail_silently = self.fail_silently
            return real.send_messages(email_messages)
        prepared = [self._prepare(one, real) for one in email_messages if one.recipients()]
        try:
            if _is_in_event_loop():
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(copy_context().run, _enqueue_and_close, prepared).result()
            else:
                _enqueue(prepared)
        except Error as error:
            if not self.fail_silently:
                raise
            logger.error("Mail could not be queued: %s", type(error).__name__)
            return 0
        return len(prepared)

    def _prepare(self, message: EmailMessage, real: BaseEmailBackend) -> Prepared:
        if isinstance(message, messages.RestoredMessage):
            raise NotConfigured(f"The real backend {mailers.LEADS_BACK}.")
        addresses = [message.from_email, *message.recipients()]
        _, *recipients = mailers.envelope(real, addresses, message.encoding)
        content = messages.pack(message, with_extras=mailers.reads_attributes(real))
        row = QueuedMail(content=content, waiting=list(dict.fromkeys(recipients)))
        mailer = {"using": self.using} if self.using else {}
        return row, {**messages.summary(message), **mailer, "mail": str(row.id)}


def _enqueue(prepared: list[Prepared]) -> None:
    alias = conf.current().database
    with transaction.atomic(alias):
        for row, arguments in prepared:
            # The row comes first, since in a test the job may run as it is enqueued.
            row.save(using=alias, force_insert=True)
            if (job_id := deliver.enqueue(**arguments).id).isdecimal():
                QueuedMail.objects.filter(id=row.id).update(job_id=job_id)


def _enqueue_and_close(prepared: list[Prepared]) -> None:
    try:
        _enqueue(prepared)
    finally:
        connections.close_all()


def _is_in_event_loop() -> bool:
    """Async code may call `send_mail`, but Django lets it make no query."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _is_error_report() -> bool:
    """Whether a log handler is mailing `ADMINS`, which it marks in no way.

    Such mail must not depend on the transaction, the database or the workers that it is about.
    """
    return any(
        frame.f_code.co_name == "emit" and isinstance(frame.f_locals.get("self"), AdminEmailHandler)
        for frame, _ in traceback.walk_stack(None)
    )
