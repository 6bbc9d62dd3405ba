"""Topics are dotted words. In a pattern, `*` stands for one word and `#` for any number."""

import unicodedata
from collections.abc import Iterable
from typing import Generic, TypeVar

from djbus.conf import values

T = TypeVar("T")


def read_topic(value: object) -> str:
    """Raises a ValueError that completes the sentence "The topic ..."."""
    topic = _read(value)
    if "*" in topic or "#" in topic:
        raise ValueError(f"{topic!r} has a * or a #, which only a subscriber's pattern may")
    return topic


def read_pattern(value: object) -> str:
    pattern = _read(value)
    if "," in pattern:
        raise ValueError(f"{pattern!r} has a comma; give each pattern as an argument of its own")
    for word in pattern.split("."):
        if len(word) > 1 and ("*" in word or "#" in word):
            raise ValueError(f"{pattern!r} has {word!r}, but * and # must each be a whole word")
    return pattern


def _read(value: object) -> str:
    # An accent can be typed in two ways, which look the same.
    text = unicodedata.normalize("NFC", values.name(value))
    if "" in text.split("."):
        raise ValueError(f"{text!r} has an empty word: a dot at an end, or two in a row")
    if len(text.split()) > 1:
        raise ValueError(f"{text!r} has a space; its words are joined by dots")
    if not text.isprintable():
        raise ValueError(f"{text!r} has an invisible character")
    return text


class _Node:
    __slots__ = ("children", "ends", "repeats")

    def __init__(self, repeats: bool = False) -> None:
        self.children: dict[str, _Node] = {}
        self.ends: list[int] = []
        self.repeats = repeats


class Matcher(Generic[T]):
    """A tree of patterns, so that those which do not match a topic cost it nothing."""

    def __init__(self, owners: Iterable[tuple[T, Iterable[str]]]) -> None:
        self._root = _Node()
        self._owners: list[T] = []
        for owner, patterns in owners:
            for pattern in patterns:
                node = self._root
                for word in pattern.split("."):
                    node = node.children.setdefault(word, _Node(word == "#"))
                node.ends.append(len(self._owners))
            self._owners.append(owner)

    def match(self, topic: str) -> list[T]:
        """Give each owner of a matching pattern once, in the order in which they were given."""
        nodes = _with_hashes([self._root])
        for word in topic.split("."):
            onward = [node for node in nodes if node.repeats]
            for node in nodes:
                onward += filter(None, (node.children.get(word), node.children.get("*")))
            if not (nodes := _with_hashes(onward)):
                return []
        return [self._owners[index] for index in sorted({i for one in nodes for i in one.ends})]


def _with_hashes(nodes: Iterable[_Node | None]) -> set[_Node]:
    """Add the `#` nodes that follow these, since `#` also matches no word at all."""
    reached = set()
    for node in nodes:
        while node is not None and node not in reached:
            reached.add(node)
            node = node.children.get("#")
    return reached
