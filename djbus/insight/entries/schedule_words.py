"""A recurring entry's schedule and policies, in words."""

import re
from collections.abc import Mapping
from typing import Any

from django.utils.dates import WEEKDAYS

from djbus.conf.language import gettext as _
from djbus.conf.language import pgettext
from djbus.insight.base.wording import number
from djbus.recurring import cron
from djbus.recurring.schedules import Schedule


def in_words(definition: Mapping[str, Any]) -> str:
    rule, zone, both_days = Schedule.of(definition)
    if isinstance(rule, str):
        return f"{_cron_in_words(rule, both_days)} ({zone})"
    for size, one, many in (
        (86_400, _("Every day"), _("Every %(n)s days")),
        (3600, _("Every hour"), _("Every %(n)s hours")),
        (60, _("Every minute"), _("Every %(n)s minutes")),
    ):
        if rule % size == 0:
            return one if rule == size else many % {"n": number(rule / size)}
    seconds = number(rule, 0 if rule % 1 == 0 else 1)
    return _("Every second") if rule == 1 else _("Every %(n)s seconds") % {"n": seconds}


def _cron_in_words(expression: str, both_days: bool = False) -> str:
    """cronsim speaks only English. Other languages have words for the commonest schedules."""
    # A language without a catalogue also gives "en", and so gets English.
    if pgettext("the code of this language", "en") == "en":
        return cron.in_words(expression, both_days)
    if match := re.fullmatch(r"(\d+) (\d+) \* \* ([*0-7])", expression):
        time = f"{int(match[2]):02}:{int(match[1]):02}"
        if match[3] == "*":
            return _("Every day at %(time)s") % {"time": time}
        weekday = WEEKDAYS[(int(match[3]) - 1) % 7]
        return _("Every %(weekday)s at %(time)s") % {"weekday": weekday, "time": time}
    # A step that does not divide 60 restarts each hour, so "every n minutes" would be false.
    if match := re.fullmatch(r"\*/([2-6]|10|12|15|20|30) \* \* \* \*", expression):
        return _("Every %(n)s minutes") % {"n": match[1]}
    plain = {"* * * * *": _("Every minute"), "0 * * * *": _("Every hour")}
    return plain.get(expression, f"cron {expression}")


def policies(definition: Mapping[str, Any]) -> str:
    missed = {
        "once": _("Catches up once."),
        "skip": _("Skips missed ticks."),
        "all": _("Catches up on each missed tick."),
    }[definition["missed"]]
    return missed if definition["overlap"] else f"{missed} {_('Never overlaps.')}"
