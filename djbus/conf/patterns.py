import fnmatch
import re
from collections.abc import Iterable


class QueuePatterns:
    """Queue names, in which `*` stands for any text and nothing else is special."""

    def __init__(self, patterns: Iterable[str]) -> None:
        patterns = list(patterns)
        self._each = [QueuePatterns([one]) for one in patterns] if patterns[1:] else []
        self.exact = {pattern for pattern in patterns if "*" not in pattern}
        self._wild = [
            re.compile(fnmatch.translate(re.sub(r"([?\[])", r"[\1]", pattern)))
            for pattern in patterns
            if "*" in pattern
        ]
        self.has_wildcard = bool(self._wild)

    def rank(self, queue: str) -> int:
        """Return the index of the first pattern that matches, or 0 if none does."""
        return next((index for index, one in enumerate(self._each) if one.match(queue)), 0)

    def match(self, queue: str) -> bool:
        return queue in self.exact or any(wild.match(queue) for wild in self._wild)
