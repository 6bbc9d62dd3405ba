import math
import random
from dataclasses import dataclass
from datetime import timedelta

from djbus.conf import values
from djbus.exceptions import InvalidOption


@dataclass(frozen=True, init=False)
class Backoff:
    """The wait after a failed attempt: `base` seconds, doubling each time, up to `cap`.

        @task(backoff=Backoff(base=2, cap=600))

    `jitter` spreads each wait by up to that share either way, never past the cap. The cap
    defaults to 300 seconds, or to `base` if that is longer.
    """

    base: float
    cap: float
    jitter: float

    def __init__(
        self,
        base: float | timedelta | str = 5,
        cap: float | timedelta | str | None = None,
        jitter: float = 0.15,
    ) -> None:
        field = "base"
        try:
            object.__setattr__(self, field, values.duration(base))
            field = "cap"
            longest = max(300.0, self.base) if cap is None else values.duration(cap)
            object.__setattr__(self, field, longest)
            field = "jitter"
            object.__setattr__(self, field, values.number(jitter, 0, 1))
        except ValueError as error:
            raise InvalidOption(f"The {field} of a Backoff {error}.") from None

    @classmethod
    def of(cls, value: object) -> "Backoff":
        """Return a Backoff unchanged, and turn a duration into a fixed wait."""
        if isinstance(value, cls):
            return value
        seconds = values.duration(value)
        return cls(seconds, seconds, 0)

    def delay(self, attempt: int) -> float:
        """Return the seconds to wait after attempt number `attempt`, counted from 1."""
        # 2**64 lifts a nanosecond past the longest cap, and cannot overflow a float.
        wait = min(math.ldexp(self.base, min(attempt - 1, 64)), self.cap)
        return min(wait * (1 + random.uniform(-self.jitter, self.jitter)), self.cap)
