"""Follows each kind of link and presses each kind of button, wherever the dashboard is."""

import re
from urllib.parse import parse_qs, urljoin, urlsplit

from django.db import transaction

from djbus import conf
from djbus.models import Activity, Job
from tests.dashboard import entry_rows, routes, step_rows
from tests.dashboard.document import Document


def _kind(url):
    parts = urlsplit(url)
    path = re.sub(r"/tasks/[^/]+/$", "/tasks/any/", parts.path)
    return re.sub(r"\d+", "0", path), frozenset(parse_qs(parts.query))


def follow_links(visitor, home):
    """Gives the pages by their addresses."""
    pages, waiting, seen = {}, [home], {_kind(home)}
    while waiting:
        url = waiting.pop(0)
        pages[url] = page = visitor.open(url)
        for link in page.one(class_="bus").all("a"):
            target = urljoin(url, link["href"]).partition("#")[0]
            assert target.startswith(home), (url, target)
            if (kind := _kind(target)) not in seen and len(kind[1]) < 2:
                seen.add(kind)
                waiting.append(target)
    return pages


def take(visitor, home):
    """Needs `rows.everything()`, to which it adds only two jobs with steps and a schedule."""
    entry_rows.by_hand()
    with_steps = [f"{home}jobs/{job}/" for job in (step_rows.waiting(), step_rows.dead_at_a_row())]
    pages = follow_links(visitor, home)
    assert {page.response.resolver_match.url_name for page in pages.values()} == {*routes.PAGES}
    running = f"{home}jobs/{Job.objects.filter(state='running').latest('id').id}/"
    pages[running] = visitor.open(running)
    pages |= {url: visitor.open(url) for url in (*with_steps, f"{home}tasks/{entry_rows.MANUAL}/")}
    visitor.refresh(home)
    front = pages[home]
    assets = [one["src"] for one in front.all("script", src=True)]
    assets += [one["href"] for one in front.all("link", href=True)]
    assert {visitor.get(url).status_code for url in assets if url.startswith(home)} == {200}

    buttons = {}
    for url, page in pages.items():
        for button in page.all("button", formaction=True):
            buttons.setdefault(_kind(button["formaction"]), (url, page, button["formaction"]))
    unmatched = {path.split("/")[-2] for path, _ in buttons} ^ {*routes.ACTIONS}
    assert not unmatched, unmatched
    for url, page, target in buttons.values():
        with transaction.atomic(conf.current().database):
            _press(visitor, url, page, target)
            transaction.set_rollback(True, conf.current().database)
    return pages


def _typed(question):
    if "delivery_edit" in question.one("form", class_="bus-question")["action"]:
        return {"payload": '{"id": 8}'}
    if question.all("select", name="task"):
        return {"task": entry_rows.MANUAL}
    return {"schedule": "@weekly"} if "schedule" in question.fields else {}


def _press(visitor, url, page, target):
    """Without the script, so that each redirect is tried as well."""
    before = Activity.objects.count()
    # Other manual tasks have arguments that must be typed.
    target = re.sub(r"(/(?:start|schedule)/\?task=).*", rf"\g<1>{entry_rows.MANUAL}", target)
    sent = {field["name"]: field["value"] for field in page.one(id="bus-form").all("input")}
    sent["id"] = [box["value"] for box in page.all("input", name="id")]
    response = visitor.post(target, sent)
    # A new schedule asks for its task, then for its timing, and then shows its next runs.
    for _ in range(3):
        if response.status_code != 200:
            break
        question = Document(response)
        target = question.one("form", class_="bus-question")["action"]
        response = visitor.post(target, question.fields | _typed(question))
    assert response.status_code == 302, target
    assert response["Location"] in (url, url.partition("queues/")[0] + "queues/"), target
    if target.split("/")[-2] in routes.UNRECORDED:
        return
    assert Activity.objects.count() == before + 1, target
    assert Activity.objects.latest("id").by == visitor.user.get_username()
