import json
import subprocess
import sys

from tests.helpers import REPOSITORY_ROOT, write_test_file

COMMAND = [sys.executable, REPOSITORY_ROOT / "benchmarks/race_table.py"]


def test_table_is_computed_from_paired_rounds_and_replaces_the_old_one(tmp_path):
    rounds = [
        {"lookonce_ms": lookonce, "peer_ms": peer, "forward_ms": 1} for lookonce, peer in ((2, 6), (4, 8), (8, 40))
    ]
    results = {"One image": {"lookonce": "a", "peer": "b", "input_sizes": ["320x192"] * 2, "rounds": rounds}}
    results_path = write_test_file(tmp_path / "race.json", json.dumps(results))
    page_path = write_test_file(tmp_path / "page.md", "<!-- race table -->\nstale\n<!-- end of race table -->\ntext\n")
    subprocess.run([*COMMAND, "--results", results_path, "--update", page_path], check=True)
    page = page_path.read_text()
    assert "| One image | 320x192 | 4 | 8 | **3.0x** (2.0 to 5.0) | 3 | 75% |  |\n" in page
    assert "stale" not in page
    assert page.endswith("One image.\n<!-- end of race table -->\ntext\n")
