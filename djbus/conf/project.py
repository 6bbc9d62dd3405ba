"""Which project this process belongs to, where several share a database."""

import os

from django.conf import ENVIRONMENT_VARIABLE, settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.crypto import salted_hmac

from djbus import conf


def name() -> str:
    """Many projects call their settings module the same, so a digest of SECRET_KEY is added."""
    if given := conf.current().project:
        return given
    module = settings.SETTINGS_MODULE or os.environ.get(ENVIRONMENT_VARIABLE, "")
    try:
        return f"{module}:{salted_hmac('djbus.project', '', algorithm='sha256').hexdigest()[:8]}"
    except ImproperlyConfigured:
        return module
