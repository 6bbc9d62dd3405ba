"""`Unique(on_conflict="replace")`, called while the holder of the key runs."""

import pytest

import djbus
from djbus import testing
from djbus.models import Dependency
from tests.limits.desk import Desk
from tests.workflows.tasks import give

pytestmark = pytest.mark.django_db

replacing = give.using(unique=djbus.Unique("key", on_conflict="replace"))


@pytest.mark.parametrize("end", ["finish", "bury", "cancel"])
def test_latest_arguments_run_once_the_holder_has_ended_in_any_way(end):
    holder, desk = replacing.enqueue("old"), Desk()
    [claim] = desk.claim()
    second, third = replacing.enqueue("newer"), replacing.enqueue("newest")
    assert (second.duplicate, third.duplicate, third.id) == (False, True, second.id)
    assert testing.drain() == 0
    assert f"Waiting for job {holder.id} (0 of 1" in str(djbus.why(second))

    [claim] = desk.fail(claim)
    assert (str(claim.id), testing.drain()) == (holder.id, 0)
    if end == "cancel":
        desk.fail(claim, delay=60)
        djbus.cancel(holder)
    else:
        getattr(desk, end)(claim)

    assert testing.drain() == 1
    assert give.get_result(second.id).return_value == "newest"
    assert not Dependency.objects.exists()


def test_holder_has_the_key_again_once_its_successor_is_cancelled():
    holder, desk = replacing.enqueue("old"), Desk()
    [claim] = desk.claim()
    djbus.cancel(replacing.enqueue("cancelled"))

    assert give.using(unique=djbus.Unique("key")).enqueue("kept out").id == holder.id
    replacing.using(delay=30).enqueue("new")
    assert testing.drain() == 0
    desk.finish(claim)
    assert testing.drain() == 0
    testing.advance(30)
    assert testing.drain() == 1
