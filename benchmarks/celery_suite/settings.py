import os

from scripts.devdb import django_database

SECRET_KEY = "benchmarks"
USE_TZ = True
TIME_ZONE = "UTC"
INSTALLED_APPS = ["djbus", "benchmarks.celery_suite"]
TASKS = {"default": {"BACKEND": "djbus.Backend"}}
DATABASES = {"default": django_database(os.environ["SUITE_DATABASE"])}
