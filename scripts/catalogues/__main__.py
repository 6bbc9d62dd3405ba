import argparse
import sys

from django.conf import settings

from scripts.catalogues import faults, files, sources


def main() -> int:
    argparse.ArgumentParser(
        prog="./scripts/translations",
        description="Update and compile each catalogue, and list what is left to translate.",
    ).parse_args()
    settings.configure()
    try:
        source = sources.extract(files.PACKAGE)
    except sources.Unextractable as error:
        sys.exit(str(error))
    left = 0
    for locale, po in files.po_files().items():
        files.update(po, source)
        found = list(faults.of(po, source))
        print(f"{locale}: {len(source)} messages, {len(found)} to do", *found, sep="\n  ")
        left += len(found)
    return 1 if left else 0


sys.exit(main())
