"""One attempt at a Celery task: its tracer runs, and the state that it ends in is the outcome."""

from typing import Any

from celery import states
from celery.utils.nodenames import gethostname
from django.db import transaction

from djbus.contrib.celery import messages, running, tracers
from djbus.contrib.celery.declarations import CeleryTask
from djbus.contrib.celery.messages import Message
from djbus.contrib.celery.running import Run
from djbus.db.caller import Caller
from djbus.store import outcomes
from djbus.store.outcomes import Success
from djbus.tasks.execution import retry_policy
from djbus.tasks.execution.attempt import Attempt, Final, ResolvedTask, since
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.retry_policy import Span
from djbus.tasks.execution.slot import call


class CeleryAttempt(Attempt):
    __slots__ = ()

    def call(self, resolved: ResolvedTask, args: Any, kwargs: Any) -> Report:
        assert isinstance(resolved.task, CeleryTask)
        claim, task = self.claim, resolved.task.celery_task
        message = Message.of(claim.facts)
        assert message is not None
        accept = messages.accepted(task.app)
        args, kwargs = message.restore(args, kwargs, accept)
        request = {
            **message.headers,
            **message.load_canvas(accept),
            "task": task.name,
            "reply_to": message.properties["reply_to"],
            "correlation_id": message.headers["id"],
            "hostname": gethostname(),
            "is_eager": False,
            "delivery_info": {"exchange": "", "routing_key": claim.queue, "priority": None},
        }
        run = Run(claim, task, request, message)
        token = running.current.set(run)
        try:
            self.was_called = True
            traced = (request["id"], args, kwargs, request)
            value, info, *_ = call(self.slot, claim, tracers.tracer_of(task), traced)
            if info is None or info.state == states.IGNORED:
                report = self.succeed(resolved, None if info else self._result(run, value))
            else:
                span = Span(self.started, since(claim))
                setback = retry_policy.death(claim, span, info.retval, "exhausted")
                report = Report(claim, setback, info.retval, has_receivers=True)
            if run.last_writes:
                report = self._store(run, report)
        finally:
            running.current.reset(token)
        if report.error is not None:
            raise Final(report)
        return report

    def _result(self, run: Run, value: object) -> object:
        """What the job's own row keeps of the task's return value."""
        return messages.shown(value)

    def _store(self, run: Run, report: Report) -> Report:
        caller = Caller()
        writes, run.last_writes = run.last_writes or [], None
        with transaction.atomic(caller.alias):
            for write in writes:
                write()
            if not isinstance(report.outcome, Success):
                return report
            is_stored = outcomes.complete(caller, report.outcome, 0)
            transaction.set_rollback(not is_stored, caller.alias)
        return report._replace(settled=is_stored)
