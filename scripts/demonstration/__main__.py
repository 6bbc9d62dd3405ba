import argparse
import math
import os
import secrets
import signal
import sys
from contextlib import ExitStack

import django

from scripts.demonstration import STOP_SIGNALS
from scripts.devdb import PrivateServer
from scripts.devdb.errors import ServerError


def duration(text: str) -> float:
    if not (seconds := float(text)) > 0:
        raise argparse.ArgumentTypeError("must be more than 0")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/demo",
        description="Run the example shop on loopback, with workers and a flow of orders. "
        "The database is a throw-away one, unless DJBUS_DATABASE_URL is set.",
    )
    parser.add_argument(
        "--seconds",
        type=duration,
        default=math.inf,
        metavar="N",
        help="stop N seconds after it is up (default: at Ctrl-C)",
    )
    seconds = parser.parse_args().seconds

    sys.stdout.reconfigure(line_buffering=True)
    # SIGINT too: a shell starts its background commands with it ignored.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)

    os.environ["DJANGO_SETTINGS_MODULE"] = "example_project.settings"
    # Deploy tasks need a revision, and a copy without .git has none.
    os.environ.setdefault("DJBUS_REVISION", "demo-1")
    os.environ["SHOP_DEBUG"] = "0"
    os.environ["SHOP_SECRET_KEY"] = secrets.token_urlsafe(50)
    os.environ["SHOP_API_TOKEN"] = secrets.token_urlsafe(18)
    with ExitStack() as stack:
        if not os.environ.get("DJBUS_DATABASE_URL"):
            print("Starting PostgreSQL")
            os.environ["DJBUS_DATABASE_URL"] = stack.enter_context(PrivateServer()).url
        django.setup()
        # It imports models.
        from scripts.demonstration.show import run

        run(seconds)


if __name__ == "__main__":
    try:
        main()
    except ServerError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
