"""The first and the last lines of a log, in bounded memory."""

import json
from collections import deque

from djbus.tasks.serialization.errors import cut

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_LONGEST_NAME = 100
_SHORTEST_CUT = 60


def encode(microseconds: int, level: str, logger: str, text: str, most_bytes: int) -> bytes:
    """A line as JSON. One that would take over a quarter of the log loses its middle."""
    most = longest = most_bytes // 4
    facts = (microseconds, level[:_LONGEST_NAME], logger[:_LONGEST_NAME])
    while True:
        line = _encode((*facts, cut(text, longest))).encode()
        if len(line) <= most or longest == _SHORTEST_CUT:
            return line
        longest = max(min(longest, len(text)) * most // len(line) - 1, _SHORTEST_CUT)


class Excerpt:
    def __init__(self, most_bytes: int) -> None:
        self._most = most_bytes
        self.first: list[bytes] = []
        self.last: deque[bytes] = deque()
        self.size = self.left_out = 0

    @property
    def written(self) -> int:
        return len(self.first) + self.left_out + len(self.last)

    def add(self, line: bytes) -> None:
        self.size += len(line) + 1
        if not (self.last or self.left_out) and self.size <= self._most // 2:
            self.first.append(line)
            return
        self.last.append(line)
        while self.size > self._most and self.last:
            self.size -= len(self.last.popleft()) + 1
            self.left_out += 1

    def extend(self, other: "Excerpt") -> None:
        for line in other.first:
            self.add(line)
        self.left_out += other.left_out
        for line in other.last:
            self.add(line)

    def as_json(self) -> str:
        return (b"[[%s],[%s]]" % (b",".join(self.first), b",".join(self.last))).decode()
