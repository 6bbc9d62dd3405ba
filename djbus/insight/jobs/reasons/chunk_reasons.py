"""What a reason says of the chunk that its job is an item of. They make no query."""

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import Phrase, number, say
from djbus.insight.jobs import chunks
from djbus.insight.jobs.reads import WAITING, JobView
from djbus.insight.jobs.reasons.circumstances import Circumstances


def added_to(reason: Reason, job: JobView, world: Circumstances) -> Reason:
    if not job.key("chunk") or job.state not in (*WAITING, "running"):
        return reason
    items, size = world.chunk_items.get(job.id), chunks.size_for(job)
    facts = {**reason.facts, "items": items, "chunk_size": size}
    said = None if chunks.is_filling(job) else _chunk(job, items, size)
    return Reason(reason.code, reason.phrase + said, facts)


def _chunk(job: JobView, items: int | None, size: int) -> Phrase:
    if items:
        pattern = ngettext(
            "It is in a chunk of %(n)s item.", "It is in a chunk of %(n)s items.", items
        )
        return say(pattern, n=number(items))
    if job.failure and job.key("chunk_most") and job.state != "running":
        pattern = (
            _("A chunk that it was in failed, so it now runs alone.")
            if size == 1
            else _("A chunk that it was in failed, so it now runs in one of up to %(n)s items.")
        )
    else:
        pattern = ngettext(
            "It runs in a chunk of %(n)s item.", "It runs in a chunk of up to %(n)s items.", size
        )
    return say(pattern, n=number(size))
