"""One set of names for `django.tasks` (Django 6) and each version of its backport (Django 5.2).

The choice follows Django's version. The backport also installs on Django 6, as a second
framework, whose tasks djbus runs too.
"""

import logging
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeGuard

import django
from django.core.exceptions import ImproperlyConfigured
from django.dispatch import Signal
from django.utils.module_loading import import_string
from django.utils.version import get_version_tuple

if TYPE_CHECKING or django.VERSION >= (6, 0):
    from django.tasks import signals as task_signals
    from django.tasks import task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.backends.immediate import ImmediateBackend
    from django.tasks.base import (
        TASK_REFRESH_ATTRS,
        Task,
        TaskContext,
        TaskError,
        TaskResult,
        TaskResultStatus,
    )
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch

    # djbus's own classes derive from these, which have Django 6's fields on every version.
    TaskBase, ResultBase = Task, TaskResult
    # Whether ImmediateBackend runs a task through its `call`, and not through its `func`.
    IMMEDIATE_USES_CALL = True
    task_logger = logging.getLogger("django.tasks")
else:
    import django_tasks

    _version = get_version_tuple(django_tasks.__version__)
    if not (0, 6, 1) <= _version < (0, 13):
        raise ImproperlyConfigured(
            f"On Django 5.2, djbus needs django-tasks 0.6.1 to 0.12, not {django_tasks.__version__}"
            '. Install "django-tasks>=0.6.1,<0.13", or move to Django 6.'
        )

    # Importing the checks and the receivers registers them, as installing the app would.
    import django_tasks.checks
    from django_tasks import exceptions as _exceptions
    from django_tasks import signals as task_signals
    from django_tasks.backends.base import BaseTaskBackend, Task, TaskResult
    from django_tasks.backends.immediate import ImmediateBackend
    from django_tasks.exceptions import InvalidTaskError as InvalidTask

    TaskBase, ResultBase = Task, TaskResult
    TASK_REFRESH_ATTRS = import_module(Task.__module__).TASK_REFRESH_ATTRS
    IMMEDIATE_USES_CALL = _version >= (0, 8)
    task_logger = logging.getLogger("django_tasks")

    if _version >= (0, 9):
        from django_tasks import TaskResultStatus, task_backends
        from django_tasks.base import TaskContext, TaskError
        from django_tasks.exceptions import TaskResultDoesNotExist, TaskResultMismatch
    else:
        from django_tasks import ResultStatus as TaskResultStatus
        from django_tasks import signal_handlers as _receivers
        from django_tasks import tasks as task_backends

        TaskResultDoesNotExist = TaskResultMismatch = _exceptions.ResultDoesNotExist
        # Before 0.8, nothing announces that a task has started.
        _absent = {"task_started": Signal(), "log_task_started": None}
        task_signals = SimpleNamespace(**_absent | vars(_receivers))

    if _version < (0, 12):
        # A result has the status that the project's own code compares it with.
        _statuses = TaskResultStatus.__members__
        _renamed = {"READY": _statuses.get("NEW"), "SUCCESSFUL": _statuses["SUCCEEDED"]}
        TaskResultStatus = SimpleNamespace(**_renamed | _statuses)

    if _version[:2] == (0, 11):

        @dataclass(frozen=True, kw_only=True, slots=True)
        class ResultBase(TaskResult):
            metadata: dict[str, Any] = field(default_factory=dict)

        class BaseTaskBackend(BaseTaskBackend):
            def save_metadata(self, result_id: str, metadata: dict[str, Any]) -> None:
                raise NotImplementedError(
                    "djbus does not store the metadata that only django-tasks 0.11 has. "
                    "Use current_job().progress(), or the return value."
                )

    if _version < (0, 10):

        @dataclass(frozen=True, kw_only=True)
        class TaskBase(Task):
            # ImmediateBackend would otherwise put off the run until the commit.
            enqueue_on_commit: bool | None = False
            takes_context: bool = False

    if (0, 8) <= _version < (0, 9):
        from django_tasks.task import TaskContext, TaskError

    if _version < (0, 8):
        TASK_REFRESH_ATTRS = TASK_REFRESH_ATTRS | {"errors", "last_attempted_at", "worker_ids"}

        @dataclass(frozen=True)
        class TaskError:
            exception_class_path: str
            traceback: str

            @property
            def exception_class(self) -> type[BaseException]:
                return import_string(self.exception_class_path)

        @dataclass(frozen=True)
        class TaskContext:
            task_result: TaskResult

            @property
            def attempt(self) -> int:
                return self.task_result.attempts

        @dataclass(frozen=True, kw_only=True)
        class ResultBase(TaskResult):
            last_attempted_at: datetime | None
            errors: list[TaskError]
            worker_ids: list[str]

            @property
            def attempts(self) -> int:
                return len(self.worker_ids)

            @property
            def exception_class(self) -> type[BaseException] | None:
                failed = self.status == TaskResultStatus.FAILED
                return self.errors[-1].exception_class if failed else super().exception_class

            @property
            def traceback(self) -> str | None:
                failed = self.status == TaskResultStatus.FAILED
                return self.errors[-1].traceback if failed else super().traceback


def is_task(value: object) -> "TypeGuard[Task[..., Any]]":
    """Whether this is a task of either framework. It wakes no lazy object, and imports nothing."""
    return issubclass(type(value), Task) or issubclass(
        type(value), getattr(sys.modules.get("django_tasks.backends.base"), "Task", Task)
    )


def task_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """What a framework's `@task` passes to a backend's `task_class`, in Django 6's terms.

    Before 0.10 the backport adds `enqueue_on_commit`, but a job always commits with its data.
    """
    return {option: value for option, value in given.items() if option != "enqueue_on_commit"}


__all__ = [
    "IMMEDIATE_USES_CALL",
    "TASK_REFRESH_ATTRS",
    "BaseTaskBackend",
    "ImmediateBackend",
    "InvalidTask",
    "ResultBase",
    "Task",
    "TaskBase",
    "TaskContext",
    "TaskError",
    "TaskResult",
    "TaskResultDoesNotExist",
    "TaskResultMismatch",
    "TaskResultStatus",
    "is_task",
    "task_backends",
    "task_logger",
    "task_options",
    "task_signals",
]
