"""The real backend, behind the queue."""

from email.utils import parseaddr

from django.conf import settings
from django.core import mail
from django.core.mail.backends import console, dummy, filebased, smtp
from django.core.mail.backends.base import BaseEmailBackend

from djbus import conf
from djbus.exceptions import NotConfigured

LEADS_BACK = "leads back to djbus's mail backend, so no mail would ever be sent"


class QueuingBackend(BaseEmailBackend):
    """The base of djbus's backend, by which the modules below it know one."""


def real_backend(using: str | None) -> BaseEmailBackend:
    """Make the backend that sends. This opens no connection."""
    backend: BaseEmailBackend
    if hasattr(mail, "mailers") and (mailers := getattr(settings, "MAILERS", None)) is not None:
        place = f'OPTIONS["using"], which is {using!r},'
        if not isinstance(using, str) or using not in mailers:
            raise NotConfigured(f"{place} must name the entry of MAILERS that really sends mail.")
        backend = vars(mail)["mailers"][using]
    else:
        place = 'DJBUS["EMAIL_BACKEND"]'
        if not (path := conf.current().email_backend):
            raise NotConfigured(
                f"{place} must name the backend that really sends mail, such as "
                '"django.core.mail.backends.smtp.EmailBackend".'
            )
        try:
            backend = mail.get_connection(path)
        except ImportError as error:
            raise NotConfigured(f"{place} cannot be imported: {error}") from error
    if isinstance(backend, QueuingBackend):
        raise NotConfigured(f"{place} {LEADS_BACK}.")
    return backend


def reads_attributes(backend: BaseEmailBackend) -> bool:
    """False for the backends that are known to send just what `message()` gives."""
    return all(type(backend) is not one.EmailBackend for one in (smtp, console, filebased, dummy))


def envelope(backend: BaseEmailBackend, addresses: list[str], encoding: str | None) -> list[str]:
    """The addresses as the backend gives them to its server. A bad one raises Django's error."""
    if hasattr(backend, "prep_address"):
        return [backend.prep_address(one) for one in addresses]
    if isinstance(backend, smtp.EmailBackend):
        charset = encoding or settings.DEFAULT_CHARSET
        # The name is left out: a long one comes back folded, which Django would refuse at sending.
        return [parseaddr(mail.message.sanitize_address(one, charset))[1] for one in addresses]
    return [str(one) for one in addresses]
