"""A message as bytes and back, without pickle.

Its attributes are stored, since many backends read those. If its class builds the MIME message in
a way of its own, the outcome is stored too, as a worker never builds a class that a row names.
"""

import base64
import email.policy
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from email.message import Message, MIMEPart
from email.mime.base import MIMEBase
from typing import Any

import django
from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.core.mail.message import EmailAlternative, EmailAttachment
from django.utils.functional import Promise

from djbus import conf
from djbus.exceptions import PayloadError
from djbus.tasks.serialization import codec
from djbus.tasks.serialization.errors import storable
from djbus.tasks.serialization.tags import TAG

LARGEST = 32 * 2**20
_FIELDS = (
    *("subject", "body", "from_email", "to", "cc", "bcc", "reply_to", "extra_headers"),
    *("attachments", "alternatives", "encoding"),
    *("content_subtype", "mixed_subtype", "alternative_subtype"),
)
# These tell how a message was sent, and are no part of it.
_OF_SENDING = ("connection", "sent_using", "anymail_status")
_FIXED_HEADERS = ("Date", "Message-ID")


class RestoredMessage(EmailMultiAlternatives):
    """What the real backend is given."""

    _summary: dict[str, Any]
    _recipients: list[str]
    _fixed_headers: dict[str, str]
    _mime: bytes | None

    def recipients(self) -> list[str]:
        return list(self._recipients)

    def message(self, **options: Any) -> Any:
        if self._mime is not None:
            policy = options.get("policy", email.policy.default)
            verbatim = email.message_from_bytes(self._mime, policy=policy)
            verbatim.__class__ = _Verbatim
            vars(verbatim)["source"] = self._mime
            return verbatim
        built = super().message(**options)
        # As `extra_headers` they would reach providers' APIs, some of which refuse any header.
        for name, value in self._fixed_headers.items():
            built.replace_header(name, value)
        return built


class _Verbatim(email.message.EmailMessage):
    """Gives the bytes that it was read from, since folding them anew would break a signature."""

    source: bytes

    def as_bytes(self, unixfrom: bool = False, policy: Any = None, linesep: str = "") -> bytes:
        return self.source.replace(b"\r\n", (linesep or (policy or self.policy).linesep).encode())


def summary(message: EmailMessage) -> dict[str, Any]:
    """What an operator may see of a message."""
    if isinstance(message, RestoredMessage):
        return message._summary
    names = (
        one.get_filename() if isinstance(one, Message) else one[0] for one in message.attachments
    )
    lists = {"to": message.to, "cc": message.cc, "bcc": message.bcc, "attachments": list(names)}
    return {
        "subject": _shown(message.subject),
        "from_email": _shown(message.from_email),
        **{name: [_shown(one) for one in values] for name, values in lists.items() if values},
    }


def _shown(value: object) -> str:
    return storable(str(value or ""), 500)


def pack(message: EmailMessage, *, with_extras: bool) -> bytes:
    """Raise what Django would raise at sending, or PayloadError for what cannot be stored."""
    _limit(sum(map(len, contents(message))))
    built, mime = _render(message)
    # A subclass may add parts as it renders. Encoding makes text at most about 3 times as long.
    _limit(len(mime) // 4)
    fields = {name: getattr(message, name) for name in _FIELDS if hasattr(message, name)}
    # Django writes these with `str`, so they may be any object, such as an `Address`.
    fields["subject"] = message.subject and str(message.subject)
    fields["from_email"] = message.from_email and str(message.from_email)
    for name in ("to", "cc", "bcc", "reply_to"):
        fields[name] = [one and str(one) for one in fields[name]]
    fields["extra_headers"] = {
        str(name): _header(value) for name, value in message.extra_headers.items()
    }
    fields["_fixed_headers"] = {name: str(built[name]) for name in _FIXED_HEADERS if name in built}
    fields["_summary"] = summary(message)
    fields["_mime"] = mime if _renders_itself(message) else None
    document = {"fields": fields, "extras": dict(_extras(message)) if with_extras else {}}
    return json.dumps(document, ensure_ascii=False, default=_write).encode(errors="surrogatepass")


def unpack(content: bytes, recipients: list[str]) -> RestoredMessage:
    document = json.loads(content.decode(errors="surrogatepass"), object_hook=_read)
    message = RestoredMessage()
    vars(message).update(document["fields"], _recipients=recipients)
    vars(message).update({name: codec.decode(text) for name, text in document["extras"].items()})
    message.alternatives = [EmailAlternative(*one) for one in message.alternatives]
    message.attachments = [
        one if isinstance(one, Message) else EmailAttachment(*one) for one in message.attachments
    ]
    return message


def contents(message: EmailMessage) -> Iterator[bytes]:
    """Each body and attachment, as it is before any transfer encoding."""
    alternatives = (one[0] for one in getattr(message, "alternatives", ()))
    attachments = (one if isinstance(one, Message) else one[1] for one in message.attachments)
    for part in (message.body, *alternatives, *attachments):
        if isinstance(part, EmailMessage):
            yield from contents(part)
        elif isinstance(part, Message):
            payloads = (one.get_payload(decode=True) for one in part.walk())
            yield from (one for one in payloads if isinstance(one, bytes))
        elif isinstance(part, bytes | bytearray | memoryview):
            yield bytes(part)
        else:
            yield str(part).encode(errors="replace")


def _limit(size: int) -> None:
    if size > LARGEST:
        raise PayloadError(
            f"Cannot queue the mail: its bodies and attachments are over {LARGEST // 2**20} MiB. "
            "Store the file elsewhere, and send a link to it."
        )


def _render(message: Any) -> tuple[Message, bytes]:
    """Build the message as the SMTP backend does."""
    if django.VERSION >= (6, 0) and inspect.signature(message.message).parameters:
        built = message.message(policy=email.policy.SMTP)
    else:
        built = message.message()
    return built, re.sub(rb"(?<!\r)\n", b"\r\n", built.as_bytes())


def _header(value: Any) -> object:
    if isinstance(value, list | tuple):
        return [str(one) for one in value]
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, int | float | None) else str(value)


def _renders_itself(message: EmailMessage) -> bool:
    stock = EmailMultiAlternatives if isinstance(message, EmailMultiAlternatives) else EmailMessage
    methods = (name for name, _ in inspect.getmembers(stock, inspect.isfunction))
    return any(
        inspect.getattr_static(message, name) is not getattr(stock, name)
        for name in methods
        if name not in ("__init__", "send")
    )


def _extras(message: EmailMessage) -> Iterator[tuple[str, str]]:
    """The attributes that Django does not know, such as Anymail's `tags`, each as JSON."""
    known = {*dir(EmailMultiAlternatives), *_FIELDS, *_OF_SENDING}
    for name in dir(message):
        if name in known or name.startswith("_"):
            continue
        value = getattr(message, name)
        is_method = callable(value) and name not in vars(message)
        # Anymail's mixin gives each attribute that was left out the class `UNSET`.
        if is_method or (isinstance(value, type) and value.__name__ == "UNSET"):
            continue
        try:
            yield name, codec.encode(_without_lazy(value), True, conf.current().max_payload)
        except codec.Refusal as refusal:
            raise PayloadError(
                f"Cannot queue the mail: its attribute {name}{refusal.explain()}. "
                "If the real backend does not read it, begin its name with an underscore."
            ) from None


def _without_lazy(value: object, depth: int = 0) -> object:
    if depth < codec.DEEPEST and isinstance(value, Mapping):
        return {key: _without_lazy(one, depth + 1) for key, one in value.items()}
    if depth < codec.DEEPEST and isinstance(value, list):
        return [_without_lazy(one, depth + 1) for one in value]
    return str(value) if isinstance(value, Promise) else value


def _write(value: object) -> object:
    if isinstance(value, Promise):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return {TAG: ["bytes", base64.b64encode(value).decode()]}
    if isinstance(value, EmailMessage):
        value = _render(value)[0]
    if isinstance(value, Message):
        # Folding is left to the backend, whose rules differ from those of the part alone.
        source = Message.as_bytes(value, policy=value.policy.clone(max_line_length=None))
        return {TAG: ["part" if isinstance(value, MIMEPart) else "legacy", source]}
    raise PayloadError(
        f"Cannot queue the mail: its body, encoding or an attachment is of type "
        f"{type(value).__name__}. Pass text, bytes or a MIME part."
    )


def _read(mapping: dict[str, Any]) -> object:
    match mapping.get(TAG):
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["part", source]:
            return email.message_from_bytes(source, policy=email.policy.default)
        case ["legacy", source]:
            part = email.message_from_bytes(source)
            # Django attaches a part of the older API only if it has this class.
            part.__class__ = MIMEBase
            return part
    return mapping
