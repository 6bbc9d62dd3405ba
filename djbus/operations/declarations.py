"""Retiring what no running code declares, without waiting for its own project to do so."""

from datetime import timedelta

from django.db.models.functions import Now

from djbus.db.caller import Caller
from djbus.models import Declaration
from djbus.store.fleet import declarations


def retire(caller: Caller, kind: str, key: str) -> bool:
    """Take a declaration out of force. False if running code has it, or it is not in force."""
    caller.run(declarations.RECONCILE)
    omitted = Declaration.objects.filter(kind=kind, key=key, in_force=True)
    long_ago = Now() - timedelta(hours=1)
    return bool(omitted.exclude(omitted_since=None).update(in_force=False, omitted_since=long_ago))
