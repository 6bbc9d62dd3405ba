"""The quick way to a job's limits gives what the general way does."""

import json
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pytest

import djbus
from djbus.exceptions import PayloadError
from djbus.models import Job
from djbus.tasks.enqueueing import limit_keys, single

VALUES = [7, 7, "7", 1, True, 1.0, 'q"\\é', "a\nb", " x", "y" * 300, UUID(int=7), Decimal("1.0"), 1]


@djbus.task
def deliver(shop, zone="eu", *, token="t", order=None):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {"fair": "{shop}"},
        {"fair": djbus.Fair("{zone}/{shop}", weight=2), "expires": 60},
        {"fair": "{token}"},
        {"fair": "{order.shop}"},
        {"fair": "{labels[tenant]}:{zone}"},
        {"fair": "{{{shop!r}}}"},
        {"fair": "{zone}", "concurrency": djbus.Concurrency(2, key="{shop}")},
    ],
)
def test_limits_are_those_of_the_general_way_for_any_value_and_shape_of_call(options):
    task = deliver.using(**options)
    builder = single.builder_for(task)
    for index, value in enumerate(VALUES * 2):
        more = {"token": value, "order": SimpleNamespace(shop=value)}
        labels = {"tenant": str(index % 3)}
        for args, kwargs in [
            ([value, "us"], more),
            ([value], more),
            ([], {"zone": value, **more, "shop": "us"}),
        ]:
            row = builder.complete("", args, kwargs, labels)
            wanted = limit_keys.Call(task, args, kwargs, row.labels).extras(deliver).limits

            assert row.extras.limits == wanted
            assert json.loads(row.dump()[3]) == json.loads(row.extras._replace(json=None).dump())
            assert json.loads(row.with_facts({"parent": 1}).dump()[3])["facts"] == {"parent": 1}


def test_field_that_is_missing_is_refused_after_others_were_found():
    builder = single.builder_for(deliver.using(fair="{order[shop]}"))
    builder.build([1], {"order": {"shop": 1}})

    with pytest.raises(PayloadError, match="the key of its Fair cannot be filled in"):
        builder.build([1], {"order": {}})


@pytest.mark.django_db
def test_each_job_of_a_bulk_gets_its_own_extras_among_those_that_repeat():
    shops = [1, None, 2, 1, None, 3, 2]
    fair = deliver.using(fair="{shop}")

    ids = djbus.enqueue_many(djbus.job(fair if shop else deliver, shop) for shop in shops)

    keys = [(Job.objects.get(id=job).limits or {}).get("fair") for job in ids]
    assert keys == [shop and f"fair:{shop}" for shop in shops]
