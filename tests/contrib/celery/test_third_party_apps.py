"""Django apps from PyPI that ship Celery tasks, as they are, under a real `runbus`."""

from tests.support.databases import connect, new_database_name
from tests.support.template_database import migrated_database
from tests.support.waiting import wait_for

CODE = {
    "shop/__init__.py": "from shop.celery import app",
    "shop/celery.py": """
        from djbus.contrib.celery import Celery

        app = Celery("shop")
        app.config_from_object("django.conf:settings", namespace="CELERY")
        app.autodiscover_tasks()
    """,
    "shop/prices.py": """
        from cacheback.decorators import cacheback

        @cacheback(fetch_on_miss=False)
        def price(item, *, count):
            return f"{count} x {item}"
    """,
}

USE = """
    from django.core.management import call_command
    from post_office import mail
    from shop.prices import price

    call_command("migrate", run_syncdb=True, verbosity=0)
    mail.send("ana@example.com", "shop@example.com", subject="Your otter", message="It is here.")
    assert price("otter", count=2) is None
"""

DONE = "SELECT task FROM djbus_finishedjob WHERE outcome = 'succeeded' ORDER BY task"


def test_post_office_sends_its_mail_and_cacheback_fills_its_cache(site, tmp_path):
    cache = {"BACKEND": "django.core.cache.backends.filebased.FileBasedCache"}
    # The apps' tables must not stay in the database that other tests use.
    with migrated_database(new_database_name()) as database, connect(database) as session:
        shop = site(
            code=CODE,
            # post_office keeps its lock in the temporary folder, which other runs share.
            env={"TMPDIR": str(tmp_path)},
            DATABASES={"default": database},
            INSTALLED_APPS=["djbus", "shop", "post_office", "cacheback"],
            MIGRATION_MODULES={"post_office": None},
            CACHES={"default": {**cache, "LOCATION": str(tmp_path / "cache")}},
            EMAIL_FILE_PATH=str(tmp_path / "mail"),
            POST_OFFICE={
                "CELERY_ENABLED": True,
                "BACKENDS": {"default": "django.core.mail.backends.filebased.EmailBackend"},
            },
        )
        shop.shell(USE)
        assert not (tmp_path / "mail").exists()

        shop.runbus("--processes", "1")

        wait_for(lambda: session.execute(DONE).rowcount == 2)
        assert session.execute(DONE).fetchall() == [
            ("cacheback.tasks.refresh_cache",),
            ("post_office.tasks.send_queued_mail",),
        ]
        [letter] = (tmp_path / "mail").iterdir()
        assert "Subject: Your otter" in letter.read_text()
        shop.shell("from shop.prices import price; assert price('otter', count=2) == '2 x otter'")
