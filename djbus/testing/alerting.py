"""The alerts that a test has given cause for."""

from djbus import conf
from djbus.alerts import drafting
from djbus.alerts.alert import Alert
from djbus.insight.alerts import problems
from djbus.insight.base.snapshot import reading

# These are true of every test, as it runs its jobs with no process of djbus's.
_WITHOUT_RUNBUS = ("nothing_running", "no_worker", "no_scheduler", "recurring_overdue")


def present() -> list[Alert]:
    left_out = {*_WITHOUT_RUNBUS, *conf.current().alerts.ignore}
    with reading() as snapshot:
        reasons = problems.read(snapshot).reasons.values()
        return [drafting.of_reason(one) for one in reasons if one.code not in left_out]
