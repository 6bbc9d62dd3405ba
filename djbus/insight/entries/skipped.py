"""The entries that a live `runbus` skips as faulty."""

from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import Name, Phrase, say
from djbus.tasks.entries.skipped import KIND

_SKIPPED = """
    SELECT d.definition ->> 'setting', d.definition ->> 'key', max(d.definition ->> 'fault'),
        array_agg(DISTINCT m.revision)
    FROM djbus_declaration d JOIN djbus_manifest m ON m.digests ? d.digest
    WHERE d.kind = %s AND m.live_until > clock_timestamp()
    GROUP BY 1, 2 ORDER BY 1, 2
"""


class Skipped(NamedTuple):
    setting: str
    key: str
    # It is empty if it would quote the entry's arguments.
    fault: str
    revisions: list[str]

    @property
    def is_deploy(self) -> bool:
        return self.setting == "DEPLOY_TASKS"

    def sentence(self) -> Phrase:
        pattern = (
            _("The deploy task %(key)s is faulty, so runbus skips it.")
            if self.is_deploy
            else _("The recurring task %(key)s is faulty, so runbus skips it.")
        )
        advice = say(_("%(command)s says why."), command=Name("manage.py check"))
        cause = say("%(fault)s", fault=self.fault) if self.fault else advice
        return say(pattern, key=Name(self.key)) + cause


@remembered
def read(snapshot: Snapshot) -> list[Skipped]:
    return [Skipped(*row) for row in snapshot.rows(_SKIPPED, [KIND])]
