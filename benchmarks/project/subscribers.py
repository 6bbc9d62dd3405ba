"""Only djbus imports this. An event's payload is the ledger number of its first delivery."""

import djbus
from benchmarks.ledger import record


@djbus.subscribe("orders.eu.paid")
def first(event: djbus.Event) -> None:
    record(event.payload)


@djbus.subscribe("orders.*.paid")
def second(event: djbus.Event) -> None:
    record(event.payload + 1)


@djbus.subscribe("orders.#")
def third(event: djbus.Event) -> None:
    record(event.payload + 2)


@djbus.subscribe("#.paid")
def fourth(event: djbus.Event) -> None:
    record(event.payload + 3)
