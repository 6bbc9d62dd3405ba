"""What `insight` says, as HTML. Users' text is escaped here and nowhere trusted."""

from collections.abc import Iterable
from datetime import datetime

from django.utils import timezone
from django.utils.html import conditional_escape, escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from djbus.conf.clock import utc
from djbus.conf.language import gettext_lazy as _
from djbus.conf.language import pgettext
from djbus.dashboard import links
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import (
    BatchId,
    JobId,
    KeyName,
    Moment,
    Name,
    Phrase,
    QueueName,
    RevisionName,
    TaskName,
    last_word,
)
from djbus.tasks.serialization.tags import REDACTED

DASH = "\N{EM DASH}"
_BADGES = {
    "ready": (_("Ready"), "info"),
    "scheduled": (_("Scheduled"), "quiet"),
    "retrying": (_("Retrying"), "warn"),
    "blocked": (_("Blocked"), "warn"),
    "running": (_("Running"), "active"),
    "succeeded": (_("Succeeded"), "good"),
    "cancelled": (_("Cancelled"), "quiet"),
    "discarded": (_("Discarded"), "quiet"),
    "expired": (_("Expired"), "quiet"),
    "dead": (_("Dead"), "bad"),
    "stalled": (_("Stalled"), "bad"),
    "paused": (_("Paused"), "warn"),
    "busy": (_("Busy"), "active"),
    "flowing": (_("Flowing"), "good"),
    "unserved": (_("No worker"), "warn"),
    "unknown": (_("Unknown"), "warn"),
    "idle": (_("Idle"), "quiet"),
    "up": (_("Up"), "good"),
    "starting": (_("Starting"), "info"),
    "draining": (_("Draining"), "warn"),
    "crashed": (_("Crashed"), "bad"),
    "silent": (_("Silent"), "bad"),
    "waiting": (_("Waiting"), "info"),
    "held": (_("Held"), "warn"),
    "failing": (_("Failing"), "bad"),
    "faulty": (_("Faulty"), "bad"),
    "disabled": (_("Disabled"), "warn"),
    "undeclared": (_("Not declared"), "quiet"),
    "active": (_("Active"), "good"),
    "unrouted": (_("Unrouted"), "warn"),
    "quiet": (_("Quiet"), "warn"),
    "skipped": (_("Skipped"), "warn"),
    "rolled_out": (_("Rolled out"), "good"),
    "rolling_out": (_("Rolling out"), "active"),
    "no_revision": (_("No revision"), "warn"),
    "ended": (_("Ended"), "quiet"),
    "open": (_("Open"), "active"),
    "failed": (_("Failed"), "bad"),
    "cancelling": (_("Cancelling"), "warn"),
    "fired": (_("Fired"), "good"),
    "not_needed": (_("Not needed"), "quiet"),
    "regressed": (_("Regressed"), "bad"),
    "fails_more": (_("Fails more"), "bad"),
    "slower": (_("Slower"), "warn"),
    "ok": (_("OK"), "good"),
    "degraded": (_("DEGRADED"), "warn"),
    "warning": (_("Warning"), "warn"),
    "problem": (_("Problem"), "bad"),
}


def words(value: object) -> SafeString:
    match value:
        case Reason():
            return words(value.phrase)
        case Phrase():
            return mark_safe(value.fill(words, escape))
        case QueueName():
            return link(links.to_queue(value.text), value.text)
        case KeyName() if REDACTED in value.text:
            return format_html("<code>{}</code>", value.text.partition(":")[2])
        case KeyName() if value.text.startswith("fair:"):
            url = links.to("jobs", key=value.text, deliveries=1)
            return link(url, words(Name(value.text.partition(":")[2])))
        case KeyName():
            key = value.text.partition(":")[2]
            return format_html('<a href="{}"><code>{}</code></a>', links.to("locks", q=key), key)
        case TaskName():
            return link(links.to_task(value.text), words(Name(last_word(value.text))))
        case RevisionName():
            return format_html('<code title="{}">{}</code>', value.text, str(value))
        case Name():
            return format_html("<code>{}</code>", value.text)
        case JobId():
            return link(links.to("job", value.id), value.id)
        case BatchId():
            return link(links.to("batch", value.id), value.id)
        case Moment():
            return time_element(value.at, str(value))
    return conditional_escape(DASH if value is None else str(value))


def link(url: str, text: object) -> SafeString:
    return format_html('<a href="{}">{}</a>', url, text)


def local(moment: datetime) -> datetime:
    return timezone.localtime(utc(moment))


def day_and_time() -> str:
    """A format for `date_format`. The time comes last, so that seconds can follow."""
    return pgettext("a format of Django's date filter", "M j, H:i")


def time_element(moment: datetime, text: str) -> SafeString:
    """The script replaces the title with the time in the browser's own zone."""
    exact = local(moment)
    title = exact.strftime("%Y-%m-%d %H:%M:%S %Z")
    return format_html('<time datetime="{}" title="{}">{}</time>', exact.isoformat(), title, text)


def title_of(state: str) -> str:
    return str(_BADGES[state][0])


def tone_of(state: str) -> str:
    return _BADGES[state][1] if state in _BADGES else "quiet"


def badge(state: str) -> SafeString:
    label, tone = _BADGES.get(state, (state, "quiet"))
    return format_html('<span class="bus-badge bus-{}">{}</span>', tone, label)


def with_badge(state: str, said: object) -> SafeString:
    return spaced([badge(state), words(said)])


def spaced(parts: Iterable[object]) -> SafeString:
    return format_html_join(" ", "{}", ([part] for part in parts))


def with_aside(main: object, aside: object) -> SafeString:
    below = format_html('<span class="bus-aside">{}</span>', words(aside)) if aside else ""
    return format_html("{}{}", words(main), below)


def dotted(text: str) -> SafeString:
    """Text that may break after any dot."""
    return mark_safe(escape(text).replace(".", ".<wbr>"))


def breakable(path: str) -> SafeString:
    """A dotted path with its last word to the fore."""
    module, dot, name = path[:300].rpartition(".")
    return format_html('<span class="bus-path">{}<b>{}</b></span>', dotted(module + dot), name)
