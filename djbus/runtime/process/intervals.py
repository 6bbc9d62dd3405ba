"""Intervals, in seconds, on which two kinds of process must agree."""

# After any hint, a scheduler looks for due jobs again this soon, as a later hint may be held back.
LOOK_AGAIN = 0.1
ROLL_UP_EVERY = 4.0
# The wait before another try at storing outcomes whose rows someone else has locked.
LOCK_RETRY = 0.1
LONGEST_PAUSE = 1.0


def longest_pause(lease: float) -> float:
    """A child's loop takes a step at least this often, or the watchdog would call it stalled."""
    return min(lease / 8, LONGEST_PAUSE)
