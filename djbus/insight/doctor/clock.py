"""This host's clock against the database's, which is the one that djbus goes by."""

import time
from collections.abc import Iterator
from contextlib import closing

from djbus.conf.language import gettext as _
from djbus.db.session import Session
from djbus.insight.base.wording import Name, duration, say
from djbus.insight.doctor.findings import Finding

MOST_SKEW = 1.0


def _skew(session: Session) -> float:
    """Only as much as the round trip cannot account for."""
    before = time.time()
    [[(theirs,)]] = session.execute("SELECT date_part('epoch', clock_timestamp())")
    return float(min(max(theirs, before), time.time()) - theirs)


def examine() -> Iterator[Finding]:
    with closing(Session("doctor", "")) as session:
        skew = max((_skew(session) for _reading in range(3)), key=abs)
    if abs(skew) < MOST_SKEW:
        pattern = _("This host's clock is within %(time)s of the database's.")
        yield Finding("ok", "clock", say(pattern, time=duration(MOST_SKEW)))
        return
    pattern = (
        _("This host's clock is %(time)s ahead of the database's.")
        if skew > 0
        else _("This host's clock is %(time)s behind the database's.")
    )
    effect = _(
        "A %(option)s that is worked out here is off by that much; leases and delays are not."
    )
    phrase = say(pattern, time=duration(abs(skew))) + say(effect, option=Name("run_after"))
    yield Finding("warning", "clock_skew", phrase, say(_("Keep both clocks set with NTP.")))
