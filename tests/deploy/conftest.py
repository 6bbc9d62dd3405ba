import logging

import pytest


@pytest.fixture
def log(caplog):
    """Gives what has been said of deploy tasks since the last call."""
    caplog.set_level(logging.INFO, "djbus")

    def new_lines():
        lines = [line for line in caplog.messages if line.startswith("Deploy task")]
        caplog.clear()
        return lines

    return new_lines
