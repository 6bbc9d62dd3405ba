"""Finding the fair key that an operator means, and setting its weight."""

from decimal import Decimal
from typing import TYPE_CHECKING, TypeAlias
from uuid import UUID

from django.db import transaction

from djbus import actions, signals
from djbus.conf import values
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption
from djbus.limits import names, waking
from djbus.limits.kinds import read_weight
from djbus.operations import activity
from djbus.tasks.reporting.job_signals import send_about
from djbus.tasks.serialization import secret_keys
from djbus.tasks.serialization.errors import storable

if TYPE_CHECKING:
    from djbus.models import Activity

GivenKey: TypeAlias = str | int | float | Decimal | UUID


def set_weight(key: GivenKey, weight: float | None, *, by: str = "") -> None:
    """Give a fair key another weight, in every queue: `djbus.set_weight("acme", 4)`.

    It applies to the key's backlog too. `None` puts back the weight that its jobs have.
    """
    try:
        checked = None if weight is None else read_weight(weight)
    except ValueError as error:
        raise InvalidOption(f"The weight {error}.") from None
    set_weight_on_record(meant(key), checked, by)


def set_weight_on_record(name: str, weight: float | None, by: str) -> "Activity | None":
    """None if there was no weight to put back."""
    from djbus.models import FairKey

    caller, by = Caller(), storable(str(by or "").strip(), 200)
    caller.schema()
    with transaction.atomic(caller.alias):
        if weight is not None:
            FairKey.objects.update_or_create(name=name, defaults={"weight": weight})
            facts = {**facts_about(name), "weight": weight}
        elif FairKey.objects.filter(name=name, weight__isnull=False).update(weight=None):
            facts = {"fair_key": name}
        else:
            return None
        entry = activity.record(actions.SET_WEIGHT, by, **facts)
    waking.restamp(caller, name)
    key = names.split(name)[1]
    send_about("a fair key", signals.key_weight_changed, key=key, weight=weight, by=by)
    return entry


def meant(given: object) -> str:
    """The stored name. Stray spaces are dropped, unless some job's key really has them."""
    from djbus.models import FairKey

    is_key = isinstance(given, GivenKey) and not isinstance(given, bool)
    if not (is_key and (text := str(given).strip())):
        raise InvalidOption(f"The key {values.refusal('text or a number', given)}.")
    plain = names.of("fair", text)
    spellings = [names.of("fair", str(given)), plain, names.of("fair", secret_keys.digest(text))]
    # A key may be pasted as it was stored: cut, or with its kind.
    spellings += [one for one in (f"fair:{given}", text) if one.isprintable()]
    Caller().schema()
    for name in dict.fromkeys(spellings):
        if is_in_use(name) or FairKey.objects.filter(name=name).exists():
            return name
    return plain


def is_in_use(name: str) -> bool:
    [[(found,)]] = Caller().run(Call("fair_key_in_use", [name]))
    return bool(found)


def facts_about(name: str) -> dict[str, object]:
    """For Activity. A key may be set ahead of its first job, but it may also be misspelt."""
    return {"fair_key": name} if is_in_use(name) else {"fair_key": name, "unused": True}
