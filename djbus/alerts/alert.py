"""What a destination is given."""

from dataclasses import dataclass, field
from typing import Any

from djbus.conf.language import gettext as _


@dataclass(frozen=True)
class Alert:
    """A problem that has begun, lasts or is over. `str(alert)` is its sentence.

    def tell(alert: djbus.Alert) -> None:
        pager.send(str(alert), link=alert.url, key=alert.id, close=alert.resolved)
    """

    code: str
    facts: dict[str, Any] = field(default_factory=dict)
    # The page that explains it. It is empty if the project has no dashboard.
    url: str = ""
    resolved: bool = False
    # The problem as it was last seen.
    sentence: str = ""
    # Whether this destination has been told of the problem before, and it still lasts.
    repeated: bool = False
    # It is the same from the first alert of a problem to the one that ends it.
    id: str = ""

    def __str__(self) -> str:
        if self.resolved:
            return _("Resolved: %(sentence)s") % {"sentence": self.sentence}
        return self.sentence
