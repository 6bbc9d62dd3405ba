"""Stands in for a mail server, so that the example sends nothing."""

from collections.abc import Sequence

from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from example_project.shop.models import Letter
from example_project.shop.tenancy import current_store


class LetterBox(BaseEmailBackend):
    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        """The mail's job runs in the store that sent it, as any other job does."""
        for message in email_messages:
            for to in message.recipients():
                Letter.objects.create(store_id=current_store(), to=to, subject=message.subject)
        return len(email_messages)
