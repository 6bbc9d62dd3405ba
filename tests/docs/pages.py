"""The manual's pages, and their parts."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
DOCS = ROOT / "docs"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language="python"):
    found = re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)
    return [code for kind, code in found if re.fullmatch(language, kind)]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def named(text):
    """The words that the text sets as code."""
    return set(re.findall(r"[\w.-]*\w", " ".join(re.findall(r"`(.*?)`", text, re.DOTALL))))


def tabled(page, columns=1):
    """The words that are set as code in the first columns of the page's tables."""
    rows = (line.split("|") for line in prose(page).splitlines() if line.startswith("|"))
    return named(" ".join(cell for row in rows for cell in row[1 : 1 + columns]))
