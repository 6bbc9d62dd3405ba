"""What Django's own `@task` makes when its backend is djbus."""

from typing import Any

from djbus import compat
from djbus.tasks import options, registry
from djbus.tasks.definition import DJANGO_DEFAULTS, OwnTask


class DjangoTask(OwnTask):
    """It takes djbus's options, and keeps Django's rules for arguments and results."""

    is_typed = False

    def __init__(self, *, func: Any, **given: Any) -> None:
        if "from_decorator" in given:
            # `dataclasses.replace` is copying a task, whose options have been read already.
            super().__init__(func=func, **given)
            return
        # Django passes its defaults too, which must not hide those of a queue.
        given = compat.task_options(given)
        given = {key: one for key, one in given.items() if (key, one) not in _DEFAULTS}
        owner = f"@task on {getattr(func, '__qualname__', func)}"
        clean = options.read(given, options.OF_DECORATOR, owner)
        super().__init__(func=func, from_decorator=frozenset(clean), **{**DJANGO_DEFAULTS, **clean})
        if clean.keys() - {*DJANGO_DEFAULTS, "takes_context"}:
            registry.register(self)

    def validate(self) -> None:
        self.get_backend().validate_task(self)

    def get_backend(self) -> compat.BaseTaskBackend:
        return compat.task_backends[self.backend]

    def enqueue(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.chunk:
            return super().enqueue(*args, **kwargs)
        return compat.Task.enqueue(self, *args, **kwargs)

    async def aenqueue(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.chunk:
            return await super().aenqueue(*args, **kwargs)
        return await compat.Task.aenqueue(self, *args, **kwargs)


_DEFAULTS = list(DJANGO_DEFAULTS.items())
