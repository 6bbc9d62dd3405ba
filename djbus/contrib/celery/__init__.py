"""Runs a project's Celery tasks as jobs: `from djbus.contrib.celery import Celery`."""

from djbus.contrib.celery.app import Celery

__all__ = ["Celery"]
