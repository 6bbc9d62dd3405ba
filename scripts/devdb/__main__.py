"""`python -m scripts.devdb`: look after the clone's development server."""

import argparse
import sys

from scripts.devdb import development
from scripts.devdb.binaries import install_binaries
from scripts.devdb.errors import ServerError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.devdb")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("url", help="print the database's URL, starting the server if need be")
    commands.add_parser("stop", help="stop the development server and keep its data")
    commands.add_parser("destroy", help="stop the development server and delete its data")
    commands.add_parser(
        "install", help="install conda-forge's PostgreSQL and print the value for DJBUS_PG_BIN"
    )
    match parser.parse_args().command:
        case "url":
            print(development.database_url())
        case "stop":
            print("Stopped." if development.stop() else "No server was running.")
        case "destroy":
            development.stop(delete_data=True)
            print("The development server and its data are gone.")
        case "install":
            print(install_binaries())


if __name__ == "__main__":
    try:
        main()
    except ServerError as error:
        sys.exit(str(error))
