"""Celery's own integration tests, run on Celery with Redis and then on djbus."""
