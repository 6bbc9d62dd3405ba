"""What mypy must know of chunks. It checks this file with the source; nothing runs it.

An ignore that hides no error is itself an error.
"""

import djbus


@djbus.task(chunk=djbus.Chunk(100, wait=2), max_attempts=3)
def index(product_ids: list[int]) -> None: ...


@djbus.task(chunk=djbus.Chunk(100))
async def notify(addresses: list[str]) -> list[bool | Exception]:
    return []


@djbus.task(chunk=djbus.Chunk(100))  # type: ignore[arg-type]
def takes_no_list(product_id: int) -> None: ...


@djbus.task(chunk=djbus.Chunk(100))  # type: ignore[type-var]
def gives_no_list(product_ids: list[int]) -> int:
    return 0


@djbus.subscribe("orders.#", chunk=djbus.Chunk(100))
def archive(events: list[djbus.Event]) -> None: ...


def enqueue() -> None:
    index.enqueue(7)
    index.using(priority=1).enqueue(7)
    index.enqueue([7])  # type: ignore[arg-type]
    index.enqueue(7, 8)  # type: ignore[call-arg]
    index.using(chunk=djbus.Chunk(5))  # type: ignore[call-arg]
    notify.enqueue("ada@example.com")
    notify.enqueue(7)  # type: ignore[arg-type]
    djbus.job(index, 7)
    djbus.job(index, "7")  # type: ignore[arg-type]
