"""Which project this process belongs to, where several share a database."""

import hashlib
import os

from django.conf import ENVIRONMENT_VARIABLE, settings

from djbus import conf


def name() -> str:
    """Many projects call their settings module the same, so a digest of the apps is added.

    Either half may change in a deploy, which `project_is_live.sql` allows for.
    """
    if given := conf.current().project:
        return given
    module = settings.SETTINGS_MODULE or os.environ.get(ENVIRONMENT_VARIABLE, "")
    apps = " ".join(sorted(settings.INSTALLED_APPS))
    return f"{module}#{hashlib.sha256(apps.encode()).hexdigest()[:8]}"
