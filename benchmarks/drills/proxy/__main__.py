import argparse
import json
import os
import secrets
import sys
from functools import partial
from pathlib import Path

import django
from django.core.management import call_command

from benchmarks.drills.findings import Findings, conduct
from benchmarks.drills.proxy.servers import serving
from scripts.devdb import PrivateServer, django_database


def drill(options: argparse.Namespace, folder: Path) -> Findings:
    with PrivateServer({"fsync": "off"}) as database:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="benchmarks.drills.proxy.settings",
            DRILL_DATABASE=json.dumps(django_database(database.url)),
            DRILL_TOKEN=secrets.token_urlsafe(32),
        )
        django.setup()
        # It imports models, which need Django to be set up.
        from benchmarks.drills.proxy.script import Script

        with serving(folder, is_buffered=options.buffered) as (nginx, sites):
            call_command("migrate", verbosity=0)
            (script := Script(nginx, sites)).play()
    print(f"# Streams behind nginx\n\n{script.figures()}")
    return script.findings


def main() -> int | str:
    parser = argparse.ArgumentParser(
        prog="benchmarks/drills/run proxy",
        description="Try streams, the API and MCP behind nginx, under gunicorn and uvicorn. "
        "It exits with 1 unless every promise holds.",
    )
    add = parser.add_argument
    add("--buffered", action="store_true", help="force nginx to buffer, to see the drill fail")
    add("--keep", action="store_true", help="keep the logs of a run that passes")
    options = parser.parse_args()
    return conduct(partial(drill, options), keep=options.keep)


if __name__ == "__main__":
    sys.exit(main())
