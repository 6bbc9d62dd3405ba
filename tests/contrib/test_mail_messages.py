"""A queued message arrives as it would have directly, or is refused to its sender."""

import re
from datetime import UTC, datetime
from email.headerregistry import Address
from email.message import MIMEPart
from email.mime.image import MIMEImage
from email.mime.text import MIMEText

import django
import pytest
from django.core import mail
from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.utils.translation import gettext_lazy

from djbus import testing
from djbus.contrib.mail import messages
from djbus.exceptions import PayloadError
from djbus.models import Job, QueuedMail
from tests.contrib.conftest import REAL

pytestmark = [pytest.mark.usefixtures("route"), pytest.mark.filterwarnings("ignore:.*deprecated")]
LOCMEM = "django.core.mail.backends.locmem.EmailBackend"
BINARY = bytes(range(256)) * 3


def plain(kind=EmailMessage, **given):
    return kind(**{"subject": "Hi", "body": "Text", "to": ["ana@example.com"], **given})


def international():
    return plain(
        subject="Grüße aus 東京, " * 8 + "!",
        body="Größe\n.\nFrom here\n" + "é" * 1200,
        from_email="Zoë <zoe@bücher.example>",
        to=['"Müller, Jörg" <j@bücher.example>', Address("Ana", "ana", "example.com")],
        cc=[gettext_lazy("cc@example.com")],
        bcc=["hidden@example.com", "株式会社サンプル商事 営業部 山田太郎様 <yamada@example.com>"],
        reply_to=["Señor <reply@example.com>"],
        headers={"X-Lazy": gettext_lazy("Yes"), "List-Unsubscribe": "<https://example.com/u>"},
    )


def with_attachments():
    message = plain(EmailMultiAlternatives, subject=gettext_lazy("Yes"), body=gettext_lazy("No"))
    message.attach_alternative('<img src="cid:logo"> é', "text/html")
    message.attach("données.bin", BINARY)
    message.attach("notes.txt", "é\0\r\nline\n")
    message.attach("latin.txt", b"\xe9")
    message.attach("raw.eml", b"Subject: Raw\n\nText\n", "message/rfc822")
    message.attach("django.eml", plain(body="Innen é"), "message/rfc822")
    message.attach("python.eml", plain(body="Innen é").message(), "message/rfc822")
    image = MIMEImage(BINARY, "png")
    image.add_header("Content-ID", "<logo>")
    image.add_header("Content-Disposition", "inline", filename="a long name " * 9 + ".png")
    message.attach(image)
    message.attach(MIMEText("é", "calendar", "utf-8"))
    if django.VERSION >= (6, 0):
        for content, options in ((BINARY, {"maintype": "image", "subtype": "png"}), ("é", {})):
            part = MIMEPart()
            part.set_content(content, disposition="inline", cid="<part>", filename="é", **options)
            message.attach(part)
    return message


def in_html_and_latin():
    message = plain(body="<p>é</p>", headers={"From": "other@example.com", "To": "all@example.com"})
    message.content_subtype, message.encoding = "html", "iso-8859-1"
    return message


class Signed(EmailMessage):
    signer = object()

    def message(self, **options):
        built = super().message(**options)
        built["X-Signature"] = "abc; " * 40 + "z"
        return built

    def recipients(self):
        return [*super().recipients(), "archive@example.com"]


def signed():
    return plain(Signed, body="é", attachments=[("a.bin", BINARY, "application/pdf")])


def comparable(envelope):
    """The envelope and the bytes, less what differs at each sending and how headers are folded."""
    content = re.sub(rb"\r\n[ \t]+", b" ", envelope.content)
    content = re.sub(rb"(?m)^(Date|Message-ID): [^\r]*|={15}\d+==", rb"\1", content)
    return [envelope.mail_from, envelope.rcpt_tos, *content.split(b"\r\n")]


@pytest.mark.parametrize("make", [international, with_attachments, in_html_and_latin, signed])
def test_server_gets_what_the_smtp_backend_sends_directly(route, smtp, make):
    assert make().send() == 1
    assert not smtp.received
    testing.drain()
    route(REAL)
    make().send()

    queued, direct = map(comparable, smtp.received)
    assert queued == direct


@pytest.mark.parametrize("kind", [EmailMessage, Signed])
def test_message_id_and_date_are_fixed_at_each_enqueue(smtp, kind):
    message = plain(kind)
    message.send()
    message.send()
    stored = [
        messages.unpack(bytes(one.content), []) for one in QueuedMail.objects.order_by("job_id")
    ]
    fixed = [one._fixed_headers for one in stored]
    smtp.replies["DATA"] = ["451 Later"]

    testing.drain(scheduled=True, raise_errors=False)

    arrived = [{name: str(smtp.parsed(at)[name]).strip() for name in fixed[0]} for at in (1, 0)]
    assert [one["Message-ID"] for one in arrived] == [one["Message-ID"] for one in fixed]
    assert fixed[0]["Message-ID"] != fixed[1]["Message-ID"]
    assert fixed[0]["Date"].endswith(arrived[0]["Date"][-14:])
    assert message.extra_headers == {}


def test_backend_that_reads_attributes_gets_them_all(route):
    class Tagged(EmailMultiAlternatives):
        tags = ("receipt",)

    route(real=LOCMEM)
    message = plain(Tagged, bcc=["b@example.com"], attachments=[("a", BINARY, "image/png")])
    message.attach_alternative("<p>Text</p>", "text/html")
    message.template_id, message.send_at = 7, datetime(2030, 1, 1, tzinfo=UTC)
    message.metadata = {"order": 17, "word": [gettext_lazy("Yes")]}
    message.merge_data = type("UNSET", (), {})

    message.send()
    testing.drain()

    [sent] = mail.outbox
    names = {*vars(message), "tags"} - {"merge_data", "connection"}
    assert {one: getattr(sent, one) for one in names} == {
        one: getattr(message, one) for one in names
    }
    assert (sent.attachments[0].content, sent.alternatives[0].mimetype) == (BINARY, "text/html")
    assert not hasattr(sent, "merge_data")


def test_attribute_that_cannot_be_carried_is_refused_by_name(route):
    route(real=LOCMEM)

    with pytest.raises(PayloadError, match="its attribute signer is of type object"):
        signed().send()


@pytest.mark.parametrize(
    "fault",
    [
        {"subject": "Hi\nBcc: eve@example.com"},
        {"headers": {"X-A": "a\nb"}},
        {"bcc": ["a@example.com\nDATA <b@example.com>"]},
        {"bcc": ["a@example.com, b@example.com"]},
        {"from_email": "a@example.com, b@example.com"},
    ],
)
def test_djangos_own_errors_reach_the_caller_and_nothing_is_queued(route, fault):
    def error():
        with pytest.raises(ValueError, match=r"(?i)header|address") as raised:
            mail.get_connection(fail_silently=True).send_messages([plain(), plain(**fault)])
        return repr(raised.value)

    queued = error()
    route(REAL)

    assert queued == error()
    assert not Job.objects.exists()


def test_mail_has_a_limit_of_its_own_and_its_job_stays_small(settings, smtp):
    content = BINARY * 2000
    plain(attachments=[("big.bin", content, "application/pdf")]).send()
    with pytest.raises(PayloadError, match="over 32 MiB"):
        plain(attachments=[("big.bin", content, "application/pdf")] * 22).send()

    assert len(Job.objects.get().payload) < 300
    testing.drain()
    assert next(smtp.parsed().iter_attachments()).get_content() == content
