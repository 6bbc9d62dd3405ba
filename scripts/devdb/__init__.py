"""PostgreSQL for the tests, the demo and the benchmarks, with nothing to set up.

>>> DATABASES = {"default": django_database(database_url())}
>>> with PrivateServer({"max_connections": "20"}) as server:
...     server.stop("immediate")
"""

from scripts.devdb.development import database_url
from scripts.devdb.private import PrivateServer
from scripts.devdb.url import django_database

__all__ = ["PrivateServer", "database_url", "django_database"]
