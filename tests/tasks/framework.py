"""`django.tasks` as a project imports it: from Django 6, or from the backport on Django 5.2."""

import django

if django.VERSION >= (6, 0):
    from django.tasks import TaskResult, default_task_backend, signals, task, task_backends
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch

    PACKAGE = "django.tasks"
else:
    from django_tasks import TaskResult, default_task_backend, signals, task, task_backends
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist, TaskResultMismatch

    PACKAGE = "django_tasks"

IMMEDIATE = f"{PACKAGE}.backends.immediate.ImmediateBackend"
DUMMY = f"{PACKAGE}.backends.dummy.DummyBackend"

__all__ = [
    "InvalidTask",
    "TaskResult",
    "TaskResultDoesNotExist",
    "TaskResultMismatch",
    "default_task_backend",
    "signals",
    "task",
    "task_backends",
]
