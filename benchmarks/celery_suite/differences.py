"""The tests that cannot pass on djbus, by what they look into."""

KINDS: dict[str, list[str]] = {}


def kind_of(test: str) -> str | None:
    return next((kind for kind, names in KINDS.items() if any(n in test for n in names)), None)
