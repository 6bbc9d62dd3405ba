import pytest
from django.db import connection
from django.test import override_settings


@pytest.fixture
def naive_times(db):
    """`USE_TZ = False`, far from UTC. The open connection reads times as a new one would."""
    with override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo"):
        assert connection.timezone is None
        yield
