"""Finding jobs by their arguments through the API."""

import pytest

from tests.dashboard import rows

pytestmark = pytest.mark.django_db
TOKEN = "a-token-for-the-tests"


def test_it_takes_several_arguments_but_only_where_it_may_send_payloads(client, settings):
    job, _other = (rows.job(kwargs={"order_id": 17, "note": note}) for note in "ab")

    def answer(**more):
        settings.DJBUS = {"API_TOKEN": TOKEN, **more}
        url = "/bus/api/jobs?arg=order_id=17&arg=note=a"
        return client.get(url, headers={"Authorization": f"Bearer {TOKEN}"}).json()

    assert "API_PAYLOADS" in answer()["error"]
    assert [one["id"] for one in answer(API_PAYLOADS=True)["items"]] == [job]
