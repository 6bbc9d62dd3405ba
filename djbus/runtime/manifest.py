"""A host's manifest: the entries, subscribers, limits and parameters that its code declares.

Each supervisor publishes its own, and what the live hosts declare together is in force.
"""

from collections.abc import Sequence
from typing import NamedTuple

from djbus import conf
from djbus.db import Call, Link
from djbus.deploy import entries as deploy
from djbus.events import routes
from djbus.recurring import entries as recurring
from djbus.recurring import ticking
from djbus.runtime import extension
from djbus.store.fleet import declarations
from djbus.store.fleet.declarations import Declared
from djbus.tasks import catalogue, registry
from djbus.tasks.enqueueing import limit_keys
from djbus.tasks.entries import skipped
from djbus.tasks.serialization import secret_arguments

_RECONCILE = (
    declarations.RECONCILE,
    Call("deploy_sync"),
    Call("recurring_sync"),
    Call("sync_subscribers_digest"),
)


class Reading(NamedTuple):
    declared: tuple[Declared, ...]
    # Sentences about the entries that are left out, and about those that are only doubtful.
    faults: list[str]
    doubts: list[str]


def read() -> Reading:
    added = extension.current()
    settings = conf.current()
    faults: list[str] = []
    doubts: list[str] = []
    declared = (
        *deploy.read(settings.deploy_tasks, faults, doubts),
        *recurring.read(settings.recurring_tasks, faults),
        *skipped.declarations("DEPLOY_TASKS", settings.deploy_tasks, faults),
        *skipped.declarations("RECURRING_TASKS", settings.recurring_tasks, faults),
        *added.declarations(faults),
        *routes.declarations(),
        *limit_keys.declared_sizes(),
        *catalogue.declarations(registry.imported()),
        *secret_arguments.declarations(registry.imported()),
    )
    return Reading(declared, faults, doubts)


def declare(
    link: Link, name: str, revision: str, lease: float, declared: Sequence[Declared]
) -> None:
    reconcile(link, declarations.declaring(name, revision, lease, declared))


def withdraw(link: Link, name: str, revision: str) -> None:
    """Drop a stopping host's manifest at once, so that it does not outlast its code by a lease."""
    declare(link, name, revision, 0, ())


def reconcile(link: Link, *first: Call) -> None:
    """Put in force what the live fleet declares, and retire what it has long omitted."""
    *_, written, _digest = link.run(*first, *_RECONCILE)
    if written:
        ticking.aim(link, [key for (key,) in written])
