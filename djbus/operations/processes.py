"""What an operator can ask of a process. Its supervisor carries it out."""

from django.db import transaction

from djbus import actions, signals
from djbus.db.caller import Caller
from djbus.models import Activity, Job, Process
from djbus.operations import activity
from djbus.store import hints
from djbus.tasks.reporting.job_signals import send_about
from djbus.tasks.serialization.errors import storable


def send_command(process: str, what: str, by: str) -> Activity | None:
    """Send a process "quiet", "unquiet" or "stop". None if it has ended, or is stopping."""
    caller = Caller()
    chosen = Process.objects.filter(id=process, role__in=("supervisor", "worker"), draining=False)
    with transaction.atomic(caller.alias):
        changes = {"wish": None if what == "unquiet" else what, "wished_by": storable(by, 200)}
        if not chosen.exclude(wish="stop").update(**changes):
            return None
        if what != "stop" and (one := chosen.first()) and one.supervisor and one.slot:
            # A worker that is being recycled already has its replacement beside it.
            same_slot = Process.objects.filter(supervisor=one.supervisor, slot=one.slot)
            same_slot.exclude(wish="stop").update(**changes)
        hints.send_on_commit(caller, hints.Hints(vague=True))
        send_about(process, signals.process_ordered, process=process, order=what, by=by)
        facts = {"process": process}
        quiet = Process.objects.filter(id__in=chosen.values("supervisor"), wish="quiet")
        if what == "unquiet" and (supervisor := quiet.first()):
            facts["supervisor"] = supervisor.id
        return activity.record(actions.ALL[f"process_{what}"], by, **facts)


def ask_for_stack(job: int) -> bool:
    """Ask the job's worker to store its stack. False if the job is not running."""
    holder = Job.objects.filter(id=job).values("process")
    with transaction.atomic(Caller().alias):
        return bool(Process.objects.filter(id__in=holder).update(stacks_wanted=True))
