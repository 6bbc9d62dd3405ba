"""Whose an export is, and what is left of it after its time."""

import pytest

from example_project.shop.models import Store
from example_project.shop.tasks import exports


@pytest.fixture
def export_url(db, bus, client, monkeypatch):
    monkeypatch.setattr(exports, "STEPS", 1)
    for slug in ("books", "maps"):
        Store.objects.create(slug=slug, name=slug.title())
    url = client.post("/stores/books/exports/").url
    bus.drain()
    return url


def test_export_is_only_in_its_own_store(client, export_url):
    for url in (export_url, f"{export_url}orders.csv"):
        assert client.get(url).status_code == 200
        assert client.get(url.replace("books", "maps")).status_code == 404


def test_export_that_is_no_longer_kept_has_expired(bus, client, export_url):
    bus.advance("2h")
    bus.drain()

    for url in (export_url, f"{export_url}orders.csv"):
        response = client.get(url)
        assert (response.status_code, "Expired" in response.text) == (410, True)
