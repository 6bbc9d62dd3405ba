from djbus.dashboard import links
from djbus.dashboard.sections import PAGES
from tests.dashboard import rows


def test_each_page_is_listed_once_in_a_group_and_the_current_one_is_marked(ana):
    page = ana.open(links.to("job", rows.job("ready")))
    navigation, sidebar = page.one("nav", class_="bus-nav"), page.one(id="nav-sidebar")

    assert [link["href"] for link in navigation.all("a")] == [links.to(name) for name in PAGES]
    groups = [group.text for group in navigation.all("span")]
    assert groups == ["Monitor", "Work", "Capacity", "Triggers"]
    assert [link.text for link in navigation.all("a") if "aria-current" in link.attrs] == ["Jobs"]
    assert [link.text for link in sidebar.one(class_="app-djbus").all("a")] == [
        "Bus",
        "Jobs and events",
    ]
