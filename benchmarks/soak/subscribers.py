"""An event goes to the first two of these, or through the outbox to the third."""

import djbus
from benchmarks.soak.tasks import Receipt, options, work


@djbus.subscribe("soak.#")
def delivery(event: djbus.Event) -> Receipt:
    return work("delivery", f"{event.payload['token']}/delivery")


@djbus.subscribe("soak.*", **options("booking", "{event.payload[key]}"))
def booking(event: djbus.Event) -> Receipt:
    return work("booking", f"{event.payload['token']}/booking", 0.002)


@djbus.subscribe("outbox.*", **options("relayed", "{event.payload[key]}"))
def relayed(event: djbus.Event) -> Receipt:
    return work("relayed", event.payload["token"])
