"""Every event of the soak goes to both of these."""

import djbus
from benchmarks.soak.tasks import Receipt, options, work


@djbus.subscribe("soak.#")
def delivery(event: djbus.Event) -> Receipt:
    return work("delivery", f"{event.payload['token']}/delivery")


@djbus.subscribe("soak.*", **options("booking", "{event.payload[key]}"))
def booking(event: djbus.Event) -> Receipt:
    return work("booking", f"{event.payload['token']}/booking", 0.002)
