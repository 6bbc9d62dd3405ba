"""The layout of `Job.position`, which orders the ready jobs of a queue, lowest first.

From the top: the priority (inverted), the kind, and a 52-bit serial from the id sequence.
Priority and kind together are a *lane*. Within a lane positions only ever grow, so a worker can
resume where it stopped, instead of scanning the dead rows at the head of the index.

The kinds are 0, suspects of a crash; 1, jobs that were handed back, woken or told to run now;
2, retries; 3, all others. Jobs of kind 1 keep their serials, and with them their order. So that
lane, which is short, is the one that must always be read from its start.
"""

SERIAL_BITS = 52
END = 1 << 62


def lane_of(position: int) -> int:
    return position >> SERIAL_BITS


def start_of(lane: int) -> int:
    return lane << SERIAL_BITS


def priority_of(lane: int) -> int:
    return 100 - lane // 4


def only_grows(lane: int) -> bool:
    return lane % 4 != 1


def holds_suspects(lane: int) -> bool:
    return lane % 4 == 0
