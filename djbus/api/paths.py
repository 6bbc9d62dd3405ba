"""The path of each tool, which follows from its name and its first parameter.

`list_dead_jobs` is at `dead-jobs`, `get_job(id)` at `jobs/{id}`, `get_job_logs(id)` at
`jobs/{id}/logs`, and `why(id)`, which names no noun, at `jobs/{id}/why`.
"""

import re

from djbus.mcp import calls
from djbus.mcp.tools import TOOLS


def of(tool: calls.Tool) -> str:
    verb, _, rest = tool.__name__.partition("_")
    words = (rest if verb in ("get", "list") else tool.__name__).split("_")
    first = next(iter(calls.parameters(tool).values()), None)
    if first is None or first.default is not first.empty:
        return "-".join(words)
    if first.name == "id" and verb != "get":
        return f"jobs/{{id}}/{'-'.join(words)}"
    if verb != "get":
        return "-".join(words)
    noun, *part = words
    plural = f"{noun}es" if noun.endswith("ch") else f"{noun.removesuffix('s')}s"
    return f"{plural}/{{{first.name}}}/{'-'.join(part)}".removesuffix("/")


def find(path: str) -> tuple[calls.Tool, dict[str, str]] | None:
    """Give the tool at a path, with the argument that the path holds. Its name leads there too."""
    # The longest come first, since an id may hold a slash, and `jobs/{id}` would take `/why`.
    for tool in sorted(TOOLS, key=lambda one: -of(one).count("/")):
        for template in (of(tool), tool.__name__):
            pattern = re.sub(r"\{(\w+)\}|[-_]", _pattern_of_part, template)
            if match := re.fullmatch(f"{pattern}/?", path, re.IGNORECASE):
                return tool, match.groupdict()
    return None


def _pattern_of_part(part: re.Match[str]) -> str:
    return f"(?P<{part[1]}>.+?)" if part[1] else "[-_]"
