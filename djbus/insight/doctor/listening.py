"""A notification, sent as an enqueue would send it and heard as a supervisor would."""

from collections.abc import Iterator
from contextlib import closing

import psycopg

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.db import echo
from djbus.db.session import Session
from djbus.insight.base.wording import Name, duration, say
from djbus.insight.doctor.findings import Finding


def examine() -> Iterator[Finding]:
    settings, key = conf.current(), Name('DJBUS["LISTEN"]')
    polling = say(_("Idle workers look for jobs every %(time)s."), time=duration(settings.poll))
    if settings.listen_alias is None:
        yield Finding("note", "listen_off", say(_("%(key)s is off."), key=key) + polling)
        return
    alias = Name(settings.listen_alias)
    try:
        with closing(Session("doctor", "", settings.listen_alias)) as listener:
            if echo.is_heard(listener):
                phrase = say(_("A notification was sent, and heard on %(alias)s."), alias=alias)
                yield Finding("ok", "listen", phrase)
                return
        pattern = _("A notification was sent, and not heard on %(alias)s within %(time)s.")
        phrase = say(pattern, alias=alias, time=duration(echo.PATIENCE))
    except psycopg.Error as error:
        pattern = _("Listening on %(alias)s failed (%(cause)s).")
        phrase = say(pattern, alias=alias, cause=" ".join(str(error).split()))
    remedy = _(
        "Set %(key)s to an alias that goes straight to the same database, past any pooler, "
        "or to False."
    )
    yield Finding("warning", "no_notifications", phrase + polling, say(remedy, key=key))
