"""How a link or a button names a key whose text is hidden: by its kind and one of its jobs."""

import re

from django.db.models import Q
from django.utils.crypto import salted_hmac

from djbus.conf.language import gettext as _
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs import reads
from djbus.insight.queues import fair_keys
from djbus.limits import names
from djbus.models import DeadJob, FinishedJob, Job
from djbus.tasks.serialization.secret_values import FINGERPRINT
from djbus.tasks.serialization.tags import REDACTED

_REFERENCE = re.compile(rf"{re.escape(REDACTED)}#(\d{{1,18}})")


def of_set_key(name: str) -> str:
    """The reference to a paused fair key that has no job to be named by."""
    mark = salted_hmac("djbus.fair_key", name, algorithm="sha256").hexdigest()[:24]
    return f"fair:{REDACTED}@{mark}"


def resolve(snapshot: Snapshot, typed: str) -> str:
    """The stored name for a reference, and any other text as it is.

    Raises ValueError for a key that the reader may not see, as a match would confirm a guess.
    """
    kind, text = names.split(typed)
    if kind not in names.SHOWN_KINDS:
        text = typed
    elif typed.startswith(f"fair:{REDACTED}@"):
        return next((one for one in fair_keys.paused(snapshot) if of_set_key(one) == typed), typed)
    elif found := _REFERENCE.fullmatch(text):
        jobs = reads.load(snapshot, [int(found[1])])
        return next((name for job in jobs if (name := job.key(kind))), typed)
    if REDACTED in privacy.key_text(text):
        raise ValueError(_("That key is hidden, so it cannot be searched for."))
    return typed


def is_right_guess(snapshot: Snapshot, typed: str, condition: Q) -> bool:
    """Whether a typed key ends in a digest of arguments that is hidden on the jobs that match."""
    for model in (Job, DeadJob, FinishedJob) if FINGERPRINT.search(typed) else ():
        sample = list(model.objects.filter(condition).values_list("id", flat=True)[:1])
        for job in reads.load(snapshot, sample, whole=True):
            return job.scrub.in_key(typed) != typed
    return False
