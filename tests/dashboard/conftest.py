import pytest

from tests.dashboard.visitor import EVERYTHING, staff


@pytest.fixture
def ana(db):
    """An operator with every permission."""
    return staff(*EVERYTHING, name="ana")
