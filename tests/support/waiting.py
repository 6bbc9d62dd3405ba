"""Waiting on conditions."""

import time

import pytest

# Only a failing test waits this long, so it can suit the slowest machine.
PATIENCE = 40
INTERVAL = 0.03


def wait_for(condition, timeout=PATIENCE, interval=INTERVAL):
    """Returns the first true value of `condition()`."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"still {value!r} after {timeout:g} s")
        time.sleep(interval)
    return value


def stays_true(condition, seconds):
    """For a promise that something does not happen, however long is given."""
    __tracebackhide__ = True
    start = time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        if not (value := condition()):
            pytest.fail(f"became {value!r} after {elapsed:.1f} of {seconds:g} s")
        time.sleep(INTERVAL)
