"""Django's mail, sent by jobs."""

from djbus.contrib.mail.backend import EmailBackend

__all__ = ["EmailBackend"]
