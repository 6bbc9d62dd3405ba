"""One set of names for `django.tasks` (Django 6) and its backport (Django 5.2).

The choice follows Django's version: the backport also installs on Django 6, as a second,
separate framework.
"""

import logging
from typing import TYPE_CHECKING

import django

if TYPE_CHECKING or django.VERSION >= (6, 0):
    from django.tasks import base as _base
    from django.tasks import signals as task_signals
    from django.tasks import task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.backends.immediate import ImmediateBackend
    from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch

    task_logger = logging.getLogger("django.tasks")
else:
    # Importing these registers the backport's check and receivers, as installing its app would.
    import django_tasks.checks  # noqa: F401
    from django_tasks import base as _base
    from django_tasks import signals as task_signals
    from django_tasks import task_backends
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.backends.immediate import ImmediateBackend
    from django_tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist, TaskResultMismatch

    task_logger = logging.getLogger("django_tasks")

TASK_REFRESH_ATTRS = _base.TASK_REFRESH_ATTRS
__all__ = [
    "BaseTaskBackend",
    "ImmediateBackend",
    "InvalidTask",
    "Task",
    "TaskContext",
    "TaskError",
    "TaskResult",
    "TaskResultDoesNotExist",
    "TaskResultMismatch",
    "TaskResultStatus",
    "task_backends",
    "task_logger",
    "task_signals",
]
