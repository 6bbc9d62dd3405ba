"""Whether a task may wait for an event, so that retention spares events before its job has begun.

It matters only until some job has used `receive`: see the routine `events_wanted_since`.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType

_MOST_FUNCTIONS = 50


@lru_cache(maxsize=1024)
def may_receive(task: Callable[..., object]) -> bool:
    """It looks for `current_job` and `receive` in the task, its wrappers and what they name."""
    waiting, seen, names = [task, inspect.unwrap(task)], set[object](), set[str]()
    while waiting and len(seen) < _MOST_FUNCTIONS:
        if not isinstance(function := waiting.pop(0), FunctionType) or function in seen:
            continue
        seen.add(function)
        own = set(_names(function.__code__))
        names |= own
        named = [function.__globals__.get(name) for name in own]
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                named.append(cell.cell_contents)
        modules = [vars(one) for one in named if type(one) is ModuleType]
        named += [module.get(name) for module in modules for name in own]
        waiting += [one for one in named if type(one) is FunctionType]
    return "current_job" in names and not names.isdisjoint(("receive", "areceive"))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
