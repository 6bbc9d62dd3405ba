"""Settings for mypy's Django plugin, which needs the models but no database."""

INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "djbus"]
USE_TZ = True
