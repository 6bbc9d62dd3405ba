"""The layout of `Job.position`, which orders the ready jobs of a queue, lowest first.

From the top: the priority (inverted), the kind, a bit for fair jobs, and a 51-bit serial from the
id sequence. All but the serial is a *lane*. Within a lane positions only ever grow, so a worker can
resume where it stopped, instead of scanning the dead rows at the head of the index.

The kinds are 0, suspects of a crash; 1, jobs that were handed back, woken or told to run now;
2, retries; 3, all others. Jobs of kind 1 keep their serials, and with them their order. So that
lane, which is short, is the one that must always be read from its start.

A job with a fair key is in the *fair lane*, which is kind 3 with that bit, in place of kinds 2 and
3. Workers take from it by key. To release 0.1.0 it is the end of kind 3.
"""

SERIAL_BITS = 51
END = 1 << 62


def lane_of(position: int) -> int:
    return position >> SERIAL_BITS


def start_of(lane: int) -> int:
    return lane << SERIAL_BITS


def priority_of(lane: int) -> int:
    return 100 - lane // 8


def only_grows(lane: int) -> bool:
    return lane % 8 != 2


def holds_suspects(lane: int) -> bool:
    return lane % 8 == 0


def fair_lane_of(lane: int) -> int:
    """The fair lane of the same priority."""
    return lane | 7


def is_fair(lane: int) -> bool:
    return lane % 8 == 7


def is_shared(lane: int) -> bool:
    """Whether its jobs share the threads with those of the fair lane, and do not go before them."""
    return lane % 8 >= 4
