"""Connection URLs as Django wants them."""

from typing import Any

from psycopg.conninfo import conninfo_to_dict


def django_database(url: str) -> dict[str, Any]:
    """The `DATABASES` entry for a libpq URL. Its query parameters become `OPTIONS`."""
    parameters = conninfo_to_dict(url)
    return {
        "ENGINE": "django.db.backends.postgresql",
        # Like libpq, fall back on the database that is named after the user.
        "NAME": parameters.pop("dbname", parameters.get("user", "")),
        "USER": parameters.pop("user", ""),
        "PASSWORD": parameters.pop("password", ""),
        "HOST": parameters.pop("host", ""),
        "PORT": parameters.pop("port", ""),
        "OPTIONS": parameters,
    }
