"""What a version of the project's code declares, written to the database as it starts."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from djbus.conf import project
from djbus.db import Call, Link


class Declared(NamedTuple):
    kind: str
    key: str
    # JSON values only.
    definition: Mapping[str, Any]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self, sort_keys=True).encode()).hexdigest()[:32]


def renew(link: Link, manifest: str, lease: float) -> bool:
    [[(was_live,)]] = link.run(Call("renew_manifest", [manifest, lease]))
    return bool(was_live)


def declaring(manifest: str, revision: str, lease: float, declared: Sequence[Declared]) -> Call:
    records = [{**one._asdict(), "digest": one.digest} for one in declared]
    return Call("declare", [manifest, project.name(), revision, lease, json.dumps(records)])


RECONCILE = Call("reconcile")
