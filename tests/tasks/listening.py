import sys
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def listening(*signals):
    """Gives a list that grows by an entry for each of these signals that is sent."""
    received = []

    def receive(task_result=None, **facts):
        received.append(SimpleNamespace(result=task_result, handling=sys.exception(), **facts))

    for signal in signals:
        signal.connect(receive)
    try:
        yield received
    finally:
        for signal in signals:
            signal.disconnect(receive)
