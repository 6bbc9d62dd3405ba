"""Start or schedule a manual task (`?task=`), and edit or delete its schedule (`?key=`)."""

import inspect
import json
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import wraps
from typing import Any

from django.db import DatabaseError
from django.http import HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.formats import date_format
from django.utils.safestring import SafeString
from django.views.decorators.debug import sensitive_variables

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions.manual_forms import CallForm, ScheduleForm, TaskForm
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.exceptions import BusError, NotConfigured, WrongState
from djbus.insight import questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Name, QueueName, say
from djbus.insight.entries import schedule_words
from djbus.insight.entries.schedules import zone_of
from djbus.insight.questions import Question
from djbus.manual import lookup, scalars, schedules
from djbus.manual.signatures import Signature
from djbus.models import RecurringTask
from djbus.operations import manual, presses
from djbus.tasks.definition import OwnTask
from djbus.tasks.reporting import job_secrets

Handler = Callable[[Visit, Action], HttpResponse]


def task_buttons(path: str) -> SafeString:
    offered = (actions.START, actions.SCHEDULE)
    return markup.spaced(buttons.button(one, path, task=path) for one in offered)


def schedule_buttons(key: str) -> SafeString:
    offered = (actions.SCHEDULE_EDIT, actions.SCHEDULE_DELETE)
    return markup.spaced(buttons.button(one, key, key=key) for one in offered)


def _refusing(handler: Handler) -> Handler:
    @wraps(handler)
    @sensitive_variables()
    def handle(visit: Visit, action: Action) -> HttpResponse:
        # Django's report of a crash would otherwise list what was typed.
        visit.request.sensitive_post_parameters = "__ALL__"  # type: ignore[attr-defined]
        if dialogs.is_answered(visit):
            with reading():
                presses.refuse_early()
        try:
            return handler(visit, action)
        except NotConfigured:
            raise
        except BusError as error:
            return dialogs.report(visit, say("%(error)s", error=error), done=False)

    return handle


def _question(action: Action, task: OwnTask, **parts: object) -> Question:
    path, queue = Name(task.module_path), QueueName(task.queue_name)
    question = questions.before(action, task=path, queue=queue, **parts)
    title = questions.phrase(action.question, task=task.name, **parts)
    question = question._replace(title=str(title))
    summary = " ".join(inspect.cleandoc(task.func.__doc__ or "").partition("\n\n")[0].split())
    return question.preceded_by(say("%(summary)s", summary=summary)) if summary else question


def _refuse_call(form: CallForm, error: Exception) -> None:
    """Keys, labels and middleware are the project's code, whose errors may repeat a secret."""
    if isinstance(error, NotConfigured | DatabaseError | presses.Repeated) or form.job is None:
        raise error
    scrub = job_secrets.scrubber(form.job.task.module_path, (form.job.args, form.job.kwargs))
    named = "" if isinstance(error, BusError) else f"{type(error).__name__}: "
    form.add_error(None, scrub(f"{named}{error}"))


@_refusing
def _start(visit: Visit, action: Action) -> HttpResponse:
    task = lookup.manual_task(visit.name_in("task"))
    form = CallForm(visit.request.POST if dialogs.is_answered(visit) else None, Signature(task))
    if form.is_valid() and form.job:
        try:
            entry = manual.start(form.job, visit.operator)
        except Exception as error:  # noqa: BLE001
            _refuse_call(form, error)
        else:
            return dialogs.conclude(visit, action, entry)
    return dialogs.ask(visit, _question(action, task), form, form.typed_secrets())


@_refusing
def _add(visit: Visit, action: Action) -> HttpResponse:
    if "task" in visit.request.GET:
        path, is_answered = visit.name_in("task"), dialogs.is_answered(visit)
    else:
        paths, path = lookup.all_manual(), visit.request.POST.get("task", "")
        if not paths:
            raise WrongState(_("Only a task with manual=True can be scheduled here."))
        if path not in paths:
            question = questions.before(action)._replace(verb=_("Continue"))
            return dialogs.ask(visit, question, TaskForm(paths))
        is_answered = False
    task = lookup.manual_task(path)
    zone = timezone.get_current_timezone_name()
    initial = {"key": task.name, "timezone": zone, "missed": "once", "overlap": True}
    posted = visit.request.POST if is_answered else None
    form = ScheduleForm(posted, Signature(task), initial, is_new=True)
    definition = _definition(form, None)
    if definition and _was_previewed(visit, definition, None):
        entry = manual.add_schedule(form.cleaned_data["key"], definition, visit.operator)
        return dialogs.conclude(visit, action, entry)
    url = links.to("action", action.name, task=path)
    return _ask(visit, _question(action, task), form, definition, None, url)


@_refusing
def _edit(visit: Visit, action: Action) -> HttpResponse:
    entry, task = schedules.editable(visit.name_in("key"))
    posted = visit.request.POST if dialogs.is_answered(visit) else None
    if posted and posted.get("edited") != _version(entry):
        raise manual.changed_meanwhile()
    question, signature = _question(action, task, key=entry.key), None
    if visit.sees_payloads:
        signature = Signature(task, schedules.arguments_of(entry, task))
    elif task.parameters.listed():
        question = question.followed_by(say(_("You may not see its arguments, so they stay.")))
    initial = dict(entry.definition)
    if not isinstance(rule := initial["schedule"], str):
        initial["schedule"] = f"every {scalars.duration_text(timedelta(seconds=rule))}"
    form = ScheduleForm(posted, signature, initial, is_new=False)
    definition = _definition(form, entry) if posted else entry.definition
    if posted and definition and _was_previewed(visit, definition, entry):
        done = manual.change_schedule(entry, definition, visit.operator)
        return dialogs.conclude(visit, action, done, key=Name(entry.key))
    return _ask(visit, question, form, definition, entry)


@_refusing
def _delete(visit: Visit, action: Action) -> HttpResponse:
    entry, _task = schedules.editable(visit.name_in("key"))
    if not dialogs.is_answered(visit):
        return dialogs.ask(visit, questions.before(action, key=entry.key))
    return dialogs.conclude(visit, action, manual.delete_schedule(entry, visit.operator))


def _definition(form: ScheduleForm, entry: RecurringTask | None) -> dict[str, Any] | None:
    if not form.is_valid():
        return None
    old = entry.definition if entry else {}
    definition = {**old, **form.options()}
    if definition["schedule"] != old.get("schedule"):
        # This rule belongs to an expression that came from Celery.
        definition.pop("both_days", None)
    is_retyped = entry is not None and form.replaces_unseen_value()
    if is_retyped:
        # It counts as a change even if it is the same, or the answer would confirm a guess.
        definition["retyped"] = old.get("retyped", 0) + 1
    try:
        call = form.job and schedules.call_of(form.job, entry, is_retyped=is_retyped)
        return {**definition, "call": call or old["call"]}
    except Exception as error:  # noqa: BLE001
        _refuse_call(form, error)
        return None


def _version(entry: RecurringTask) -> str:
    """It is keyed, since guesses at a secret argument could be tried against a plain digest."""
    text = json.dumps(entry.definition, sort_keys=True)
    return salted_hmac(__name__, text, algorithm="sha256").hexdigest()


def _timing(definition: Mapping[str, Any], entry: RecurringTask | None) -> str:
    """All that the next runs depend on."""
    rule = definition["schedule"]
    if isinstance(rule, str):
        return f"{rule} {definition['timezone']}"
    return f"{float(rule)} {bool(entry and schedules.keeps_its_ticks(entry, definition))}"


def _was_previewed(
    visit: Visit, definition: Mapping[str, Any], entry: RecurringTask | None
) -> bool:
    return visit.request.POST.get("previewed") == _timing(definition, entry)


def _ask(
    visit: Visit,
    question: Question,
    form: ScheduleForm,
    definition: Mapping[str, Any] | None,
    entry: RecurringTask | None,
    url: str = "",
) -> HttpResponse:
    carried, preview = form.typed_secrets(), None
    if entry:
        carried.append(("edited", _version(entry)))
    if definition and (zone := zone_of(definition)):
        carried.append(("previewed", _timing(definition, entry)))
        with reading() as snapshot:
            ticks = schedules.next_runs(definition, entry, snapshot.now)
        pattern = f"D, {markup.day_and_time()}{':s' * any(one.second for one in ticks)} T"
        if ticks and ticks[-1] - ticks[0] > timedelta(days=180):
            pattern += " (Y)"
        runs = [
            markup.time_element(one, date_format(one.astimezone(zone), pattern)) for one in ticks
        ]
        preview = {"words": schedule_words.in_words(definition), "runs": runs}
    question = question._replace(verb=_("Save") if preview else _("Show the next runs"))
    more = {"preview": preview, **({"url": url} if url else {})}
    return dialogs.ask(visit, question, form, carried, **more)


HANDLERS = {
    actions.START: _start,
    actions.SCHEDULE: _add,
    actions.SCHEDULE_EDIT: _edit,
    actions.SCHEDULE_DELETE: _delete,
}
