import runpy

from tests.helpers import REPOSITORY_ROOT


def test_api_reference_matches_docstrings():
    script = runpy.run_path(REPOSITORY_ROOT / "scripts/generate_api_reference.py")
    actual = script["OUTPUT_PATH"].read_text(encoding="utf-8")
    assert actual == script["generate_reference"](), "run: python scripts/generate_api_reference.py"
