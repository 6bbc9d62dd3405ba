"""The job that sends one message. The routine `finish_jobs` knows it by its path."""

from typing import Any

from django.views.decorators.debug import sensitive_variables

from djbus.conf.backoff import Backoff
from djbus.contrib.mail import mailers, messages, sending
from djbus.exceptions import Abort, BusError
from djbus.models import QueuedMail
from djbus.tasks.decorator import task


class MailDeferred(BusError):
    """Some recipients could not be reached for now."""


class MailRefused(Abort):
    """The message was refused for good, for some or all of its recipients."""


# The attempts last for about a day. `task_options.for_task` says why it is never atomic.
@task(max_attempts=60, backoff=Backoff(base=10, cap="30m"), atomic=False)
def deliver(*, mail: str, using: str | None = None, **summary: Any) -> None:
    """Send the `QueuedMail` with the id `mail`. The summary is there for operators to read."""
    # The error is raised here, where an error tracker finds no content among the variables.
    if error := _attempt(mail, using, summary):
        raise error


@sensitive_variables()
def _attempt(mail: str, using: str | None, summary: dict[str, Any]) -> BusError | None:
    row = QueuedMail.objects.filter(id=mail)
    if (stored := row.first()) is None:
        return Abort("The message was deleted when its job ended, so it cannot be sent again.")
    if not stored.content:
        # The message went out, and then the worker was lost before it could say so.
        return None
    # Only a redrive finds nobody waiting, and it gives those who were refused another try.
    refused = stored.refused if stored.waiting else {}
    message = messages.unpack(bytes(stored.content), stored.waiting or list(stored.refused))
    if summary != messages.summary(message):
        return Abort("A queued message cannot be edited. Restore the job's arguments to send it.")

    misses = sending.send(mailers.real_backend(using), message)
    deferred = {address: miss.reason for address, miss in misses.items() if not miss.is_permanent}
    refused |= {address: miss.reason for address, miss in misses.items() if miss.is_permanent}
    if deferred or refused:
        row.update(waiting=list(deferred), refused=refused)
        return MailDeferred(_explain(deferred)) if deferred else MailRefused(_explain(refused))
    if stored.job_id is None:
        row.delete()
    else:
        row.update(content=b"", waiting=[], refused={})
    return None


def _explain(reasons: dict[str, str]) -> str:
    by_reason: dict[str, list[str]] = {}
    for address, reason in reasons.items():
        by_reason.setdefault(reason, []).append(address)
    return "\n".join(f"{reason} (for {', '.join(them)})" for reason, them in by_reason.items())
