"""One try at handing a message to the real backend, and whom it did not reach."""

import re
import smtplib
from contextlib import suppress
from typing import Any, NamedTuple

from django.core.mail import EmailMessage
from django.core.mail.backends import smtp
from django.core.mail.backends.base import BaseEmailBackend
from django.utils.encoding import force_str

from djbus.contrib.mail import messages
from djbus.tasks.serialization.errors import LONGEST_MESSAGE, storable
from djbus.tasks.serialization.tags import REDACTED

# Django's default is to wait for a silent server for ever.
_SOCKET_TIMEOUT = 300
# These SMTP replies and HTTP statuses are about the account or the moment, not the message.
_SMTP_AUTHENTICATION = (530, 534, 535, 538)
_HTTP_TEMPORARY = (401, 402, 403, 408, 429)
# An escape is matched by itself, so that its last letters are not taken for the start of a word.
_WORD = re.compile(r"\\[nrt]|\\u[0-9a-f]{4}|[%=][23][0-9A-F]|\w{4,}")


class Miss(NamedTuple):
    """Why a recipient did not get the message."""

    reason: str
    is_permanent: bool


def send(backend: BaseEmailBackend, message: EmailMessage) -> dict[str, Miss]:
    """Give the recipients who did not get the message. No reason repeats any of its content."""
    refusals: dict[str, tuple[int, bytes]] = {}
    rest, is_open = None, False
    try:
        _open(backend, refusals)
        is_open = True
        if backend.send_messages([message]) == 0:
            rest = Miss("The backend sent nothing, and gave no reason.", False)
    except smtplib.SMTPRecipientsRefused as error:
        refusals = error.recipients
        rest = Miss("The server ended the session.", False)
    except smtplib.SMTPResponseException as error:
        rest = _of_reply(error.smtp_code, error.smtp_error, message, may_be_final=is_open)
    except Exception as error:  # noqa: BLE001
        reason = f"{type(error).__name__}: {_without_content(str(error), message)}"
        rest = Miss(reason, is_open and _is_permanent(error))
    finally:
        # An error in saying goodbye must not have an accepted message sent again.
        with suppress(Exception):
            backend.close()
    misses = dict.fromkeys(message.recipients(), rest) if rest else {}
    for address, (code, reply) in refusals.items():
        misses[address] = _of_reply(code, reply, message)
    return misses


def _open(backend: Any, refusals: dict[str, tuple[int, bytes]]) -> None:
    """Django's SMTP backend ignores the refusal of some recipients, so those are noted here."""
    if not isinstance(backend, smtp.EmailBackend):
        backend.open()
        return
    backend.fail_silently, backend.timeout = False, backend.timeout or _SOCKET_TIMEOUT
    backend.open()
    if (connection := backend.connection) is not None:
        sendmail = connection.sendmail

        def noting(*args: Any, **kwargs: Any) -> object:
            refusals.update(refused := sendmail(*args, **kwargs))
            return refused

        vars(connection)["sendmail"] = noting


def _of_reply(
    code: int, reply: bytes | str, message: EmailMessage, *, may_be_final: bool = True
) -> Miss:
    reason = f"{code} {_without_content(force_str(reply, errors='replace'), message)}"
    return Miss(reason, may_be_final and code >= 500 and code not in _SMTP_AUTHENTICATION)


def _is_permanent(error: Exception) -> bool:
    if isinstance(status := getattr(error, "status_code", None), int):
        return 400 <= status < 500 and status not in _HTTP_TEMPORARY
    # A certificate that cannot be verified is a ValueError as well as an OSError.
    is_malformed = isinstance(error, ValueError) and not isinstance(error, OSError)
    return is_malformed or type(error).__name__ == "AnymailRecipientsRefused"


def _without_content(text: str, message: EmailMessage) -> str:
    """Hide each word that is in the message, since a server may quote a link that it dislikes."""
    text = storable(text, LONGEST_MESSAGE)
    shown = str(messages.summary(message))
    others = {name: one for name, one in vars(message).items() if name != "attachments"}
    parts = [*messages.contents(message), str(others.values()).encode(errors="replace")]
    words = (word for word in set(_WORD.findall(text)) if len(word) > 3 and word not in shown)
    hidden = {word for word in words if any(word.encode() in part for part in parts)}
    return _WORD.sub(lambda found: REDACTED if found[0] in hidden else found[0], text)
