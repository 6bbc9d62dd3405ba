from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def in_another_thread(function, *arguments):
    """And so on another connection, outside the test's transaction."""

    def call():
        try:
            return function(*arguments)
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()
