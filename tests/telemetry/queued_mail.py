"""A mail backend that enqueues, as many projects have, while the mail server is down."""

from django.core.mail.backends.base import BaseEmailBackend

import djbus


@djbus.task(max_attempts=1)
def deliver(subject):
    raise ConnectionRefusedError("Mail is down.")


@djbus.task
def prepare(subject):
    deliver.enqueue(subject)


class Backend(BaseEmailBackend):
    def send_messages(self, email_messages):
        for message in email_messages:
            prepare.enqueue(message.subject)
        return len(email_messages)
