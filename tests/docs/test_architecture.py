import re

from tests.docs.pages import DOCS, ROOT


def test_every_file_and_folder_that_the_way_in_names_exists():
    named = set(re.findall(r"`([\w/]+(?:\.py|\.sql|/))`", (DOCS / "architecture.md").read_text()))
    paths = [
        str(path) + "/" * path.is_dir()
        for folder in ("djbus", "tests")
        for path in [ROOT / folder, *(ROOT / folder).rglob("*")]
    ]

    assert "runtime/worker/claimer.py" in named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []
