"""Tasks that say which trace they ran in."""

import os

from opentelemetry import trace

import djbus


def here():
    return trace.format_span_id(trace.get_current_span().get_span_context().span_id)


@djbus.task
def plain(*args):
    return here()


@djbus.task
async def awaited():
    return here()


@djbus.task(atomic=True)
def atomic():
    return here()


@djbus.task(unique=djbus.Unique())
def single(number):
    pass


@djbus.task(max_attempts=1, on_failure=plain)
def clumsy_handler(*args):
    raise KeyError("the handler failed too")


@djbus.task(max_attempts=2, backoff=0)
def fail(text="no"):
    raise ValueError(text)


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit


@djbus.task(max_attempts=1)
def fail_badly(unprintable):
    raise Unprintable if unprintable else ValueError("\0\ud800%s\n" + "x" * 100_000)


@djbus.task(on_interrupt="dead")
def crash():
    os._exit(9)
