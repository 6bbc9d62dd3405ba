"""`DJBUS`, and the system checks that djbus adds."""

from collections.abc import Iterator

from django.core import checks

from djbus.conf import reading
from djbus.conf.language import gettext as _
from djbus.insight.base.wording import say
from djbus.insight.doctor.findings import Finding


def examine() -> Iterator[Finding]:
    mend = say(_("Correct it in the project's settings or code."))
    if faults := reading.of_project()[1]:
        for fault in faults:
            yield Finding("problem", "settings_unreadable", say("%(fault)s", fault=fault), mend)
        return
    messages = [one for one in checks.run_checks(tags=["djbus"]) if not one.is_silenced()]
    for message in messages:
        yield Finding(
            "problem" if message.is_serious() else "warning",
            str(message.id),
            say("%(text)s (%(id)s)", text=message.msg, id=message.id),
            say("%(hint)s", hint=message.hint) if message.hint else mend,
        )
    if not messages:
        yield Finding("ok", "settings", say(_("The settings pass djbus's system checks.")))
