"""Reasons for a job that waits for other jobs, or was cancelled because of one."""

from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import JobId, Moment, Phrase, number, say
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons.circumstances import Chain, Circumstances
from djbus.insight.jobs.steps import StepView


def _chain(job: JobView, world: Circumstances) -> Chain:
    return world.chains.get(job.id) or Chain(job, 0, None, 0, 0)


def waiting(job: JobView, world: Circumstances) -> Reason:
    # A successor waits for one job, though it counts none.
    chain, total = _chain(job, world), job.dependencies or 1
    if call := _call_of(job):
        total, before = call.children, call.first_rank
        chain = chain._replace(done=max(chain.done - before, 0), seen=chain.seen - before)
    facts: dict[str, Any] = {"dependencies": total, "done": chain.done}
    if call:
        facts.update(children=total, children_left=total - chain.done)
    facts.update(done_capped=chain.seen < total, steps=chain.steps, steps_capped=chain.is_cut_short)
    if not chain.steps:
        facts.update(waits_for=None, holder=None, holder_state=None, holder_code=None)
        phrase = say(_("Waiting, with %(tally)s."), tally=_progress(chain, total))
        phrase = _at_call(call, chain) if call else phrase
        phrase += _next_look(job, world)
        return Reason("waiting_for_jobs", phrase, facts)

    own = world.end_reasons.get(chain.end.id)
    facts.update(waits_for=str(chain.nearest), holder=str(chain.end.id))
    facts.update(holder_state=chain.end.state, holder_code=own.code if own else "waiting_for_jobs")
    if chain.steps == 1:
        pattern = _("Waiting for job %(end)s (%(tally)s).")
    else:
        pattern = _(
            "Waiting for job %(nearest)s (%(tally)s) and, %(n)s steps back, for job %(end)s."
        )
    ids = {"nearest": JobId(chain.nearest or 0), "end": JobId(chain.end.id)}
    phrase = say(pattern, n=number(chain.steps), tally=_progress(chain, total), **ids)
    phrase = _at_call(call, chain) if call else phrase
    if own and call and chain.steps == 1 and chain.end.state == "dead":
        pattern = _(
            "Its child, job %(job)s, is dead and holds it: a redrive of the child frees it, and a "
            "discard cancels it."
        )
        phrase += say(pattern, job=JobId(chain.end.id))
    elif own:
        phrase += _about_end(chain.end, own)
    else:
        phrase += _cut_short(chain) or _next_look(chain.end, world)
    return Reason("waiting_for_jobs", phrase, facts)


def _call_of(job: JobView) -> StepView | None:
    return job.step if job.step and job.step.children else None


def _at_call(call: StepView, chain: Chain) -> Phrase:
    if chain.seen < call.children:
        pattern = _("Waiting at step %(step)s, with at most %(left)s of %(n)s child jobs left.")
    else:
        pattern = ngettext(
            "Waiting at step %(step)s, with %(left)s of %(n)s child job left.",
            "Waiting at step %(step)s, with %(left)s of %(n)s child jobs left.",
            call.children,
        )
    left = number(call.children - chain.done)
    return say(pattern, step=call.title, left=left, n=number(call.children))


def _cut_short(chain: Chain) -> Phrase | None:
    pattern = _("The chain goes further back than is followed here: see job %(end)s.")
    return say(pattern, end=JobId(chain.end.id)) if chain.is_cut_short else None


def _progress(chain: Chain, total: int) -> Phrase:
    if chain.seen < total:
        pattern = _("at least %(done)s of %(n)s dependencies done")
    else:
        pattern = ngettext(
            "%(done)s of %(n)s dependency done", "%(done)s of %(n)s dependencies done", total
        )
    return say(pattern, done=number(chain.done), n=number(total))


def _next_look(job: JobView, world: Circumstances) -> Phrase:
    """Explain a job that still waits, although every dependency that was read has succeeded."""
    if world.fleet.has_scheduler:
        pattern = _("What job %(job)s waited for has succeeded, so it is about to be moved on.")
    else:
        pattern = _(
            "What job %(job)s waited for has succeeded, but no scheduler is running to move it "
            "on. Start runbus."
        )
    return say(pattern, job=JobId(job.id))


def _about_end(holder: JobView, own: Reason) -> Phrase:
    pattern = {
        "dead": _("Job %(job)s is dead: %(why)s"),
        "ready": _("Job %(job)s is ready: %(why)s"),
        "blocked": _("Job %(job)s is blocked: %(why)s"),
    }.get(holder.state, _("Job %(job)s: %(why)s"))
    phrase = say(pattern, job=JobId(holder.id), why=own.phrase)
    if holder.state == "dead":
        return phrase + say(
            _("A redrive lets the graph go on; a discard cancels the jobs that wait for it.")
        )
    if own.code in ("cancelling", "cancelled", "discarded", "expired"):
        return phrase + say(_("So the jobs that wait for it will be cancelled."))
    return phrase


def cancelled(job: JobView, world: Circumstances) -> Reason:
    chain = _chain(job, world)
    when = Moment(job.finished_at or world.now, world.now)
    facts: dict[str, Any] = {"finished_at": job.finished_at, "by": None, "cause": job.cause}
    facts.update(
        dependency=str(chain.nearest) if chain.steps else None,
        caused_by=str(chain.end.id) if chain.steps else None,
        steps=chain.steps,
        steps_capped=chain.is_cut_short,
    )
    if _call_of(job) and chain.steps:
        pattern = _("Cancelled %(when)s, as its child, job %(nearest)s, ended without success.")
    elif not chain.steps:
        pattern = _("Cancelled %(when)s, as a job that it came after ended without success.")
    elif chain.steps == 1:
        pattern = _("Cancelled %(when)s, as it came after job %(end)s, which %(ended)s.")
    else:
        pattern = _(
            "Cancelled %(when)s, as it came after job %(nearest)s and, %(n)s steps back, after "
            "job %(end)s, which %(ended)s."
        )
    ids = {"nearest": JobId(chain.nearest or 0), "end": JobId(chain.end.id)}
    phrase = say(pattern, when=when, n=number(chain.steps), ended=_ending(chain.end), **ids)
    return Reason("cancelled", phrase + _cut_short(chain) + say(_("It will not run.")), facts)


def _ending(job: JobView) -> Phrase:
    if job.cause == "batch":
        return say(_("was cancelled with its batch"))
    pattern = {
        ("cancelled", True): _("was cancelled by %(by)s"),
        ("cancelled", False): _("was cancelled"),
        ("discarded", True): _("was discarded by %(by)s"),
        ("discarded", False): _("was discarded"),
    }.get((job.state, bool(job.ended_by)), _("expired"))
    return say(pattern, by=job.ended_by)
