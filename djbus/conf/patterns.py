import fnmatch
import re
from collections.abc import Iterable


class QueuePatterns:
    """Queue names, in which `*` stands for any text and nothing else is special."""

    def __init__(self, patterns: Iterable[str]) -> None:
        patterns = list(patterns)
        self.exact = {pattern for pattern in patterns if "*" not in pattern}
        self._wild = [
            re.compile(fnmatch.translate(re.sub(r"([?\[])", r"[\1]", pattern)))
            for pattern in patterns
            if "*" in pattern
        ]
        self.has_wildcard = bool(self._wild)

    def match(self, queue: str) -> bool:
        return queue in self.exact or any(wild.match(queue) for wild in self._wild)
