"""A language's .po and .mo files."""

from io import BytesIO
from pathlib import Path

from babel.messages import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

from scripts.devdb.folders import CLONE

PACKAGE = CLONE / "djbus"


def po_files(package: Path = PACKAGE) -> dict[str, Path]:
    """By locale."""
    return {po.parts[-3]: po for po in sorted(package.glob("locale/*/LC_MESSAGES/django.po"))}


def read(po: Path) -> Catalog:
    with po.open("rb") as file:
        return read_po(file, abort_invalid=True)


def compiled(catalogue: Catalog) -> bytes:
    """Without what is empty or fuzzy, which is then shown in English."""
    done = BytesIO()
    write_mo(done, catalogue)
    return done.getvalue()


def update(po: Path, source: Catalog) -> None:
    """A reworded message gets the nearest old translation, marked as fuzzy."""
    catalogue = read(po)
    catalogue.update(source, update_creation_date=False)
    with po.open("wb") as file:
        # Sorted and without locations, so that moving code changes nothing here.
        write_po(file, catalogue, 100, no_location=True, sort_output=True, ignore_obsolete=True)
    po.with_suffix(".mo").write_bytes(compiled(read(po)))
