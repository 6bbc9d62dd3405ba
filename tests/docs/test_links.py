import re

import pytest

from tests.docs.pages import DOCS, PAGES, README, prose


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for address in re.findall(r"\]\(([^)]*)\)", prose(page)):
        if not re.match(r"https?://", address):
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [*PAGES, README.with_name("CHANGELOG.md")], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_readme_leads_to_every_page():
    linked = {target.name for target, _ in links(README)}

    assert {page.name for page in DOCS.glob("*.md")} - linked == set()
