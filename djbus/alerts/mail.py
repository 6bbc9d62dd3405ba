"""Mailing an alert."""

from django.conf import settings
from django.core import mail

from djbus.alerts.alert import Alert
from djbus.conf.language import gettext as _
from djbus.runtime.admin_mail import report_jobs

_LONGEST_SUBJECT = 160


class AlertMessage(mail.EmailMessage):
    # djbus's mail backend passes such a message straight on, since no worker may be free.
    djbus_is_urgent = True


class MailRefused(Exception):
    """The backend sent nothing, and raised no error of its own."""


def admins() -> list[str]:
    """Before Django 6, each of `ADMINS` is a name and an address."""
    return [one[1] if isinstance(one, tuple | list) else str(one) for one in settings.ADMINS]


def send(addresses: list[str], alert: Alert) -> None:
    text = str(alert)
    if alert.repeated:
        text = _("Not over yet: %(sentence)s") % {"sentence": text}
    subject = text if len(text) <= _LONGEST_SUBJECT else f"{text[: _LONGEST_SUBJECT - 1]}…"
    message = AlertMessage(
        f"{settings.EMAIL_SUBJECT_PREFIX}djbus: {subject}",
        f"{text}\n\n{alert.url}".strip() + "\n",
        settings.SERVER_EMAIL,
        addresses,
        headers={"Auto-Submitted": "auto-generated"},
    )
    with report_jobs.marking():
        if message.send() == 0:
            raise MailRefused
