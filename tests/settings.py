import secrets

from scripts.devdb import database_url, django_database
from tests.project.settings import *  # noqa: F403

DATABASES = {
    "default": {
        **django_database(database_url()),
        # Several runs may use one server at once.
        "TEST": {"NAME": f"test_djbus_{secrets.token_hex(6)}"},
    }
}
