"""Formats the results of race.py as a Markdown table."""

import argparse
import json
import re
from pathlib import Path
from statistics import median
from typing import Any

RESULTS_PATH = Path(__file__).absolute().with_name("results") / "race.json"
TABLE_PATTERN = re.compile(r"(?<=<!-- race table -->\n).*?(?=<!-- end of race table -->)", re.DOTALL)
COLUMN_NAMES = (
    "Work",
    "Input, ours / peer",
    "Ours, ms",
    "Peer, ms",
    "Ratio (range)",
    "Rounds",
    "Outside the network",
    "Peak MB, ours / peer",
)


def format_table(results: dict[str, Any]) -> str:
    """Return the table, and the models that each row compared. A ratio is the median of the rounds' ratios."""
    lines = [f"| {' | '.join(COLUMN_NAMES)} |", "|---" * len(COLUMN_NAMES) + "|"]
    names_by_models: dict[str, list[str]] = {}
    for name, row in results.items():
        input_sizes = " / ".join(dict.fromkeys(row.get("input_sizes") or ()))
        lines.append(f"| {name} | {input_sizes} | {' | '.join(_format_cells(row['rounds']))} |")
        names_by_models.setdefault(f"`{row['lookonce']}` against `{row['peer']}`", []).append(name)
    notes = [f"- {models}: {'; '.join(names)}." for models, names in names_by_models.items()]
    return "\n".join([*lines, "", *notes, ""])


def _format_cells(rounds: list[dict[str, float]]) -> list[str]:
    columns = {key: [record[key] for record in rounds] for key in rounds[0]}
    ratios = [record["peer_ms"] / record["lookonce_ms"] for record in rounds]
    lookonce_milliseconds = median(columns["lookonce_ms"])
    overhead = memory = ""
    if "forward_ms" in columns:
        overhead = f"{max(1 - median(columns['forward_ms']) / lookonce_milliseconds, 0):.0%}"
    if "lookonce_mb" in columns:
        memory = f"{max(columns['lookonce_mb'])} / {max(columns['peer_mb'])}"
    return [
        _format_milliseconds(lookonce_milliseconds),
        _format_milliseconds(median(columns["peer_ms"])),
        f"**{median(ratios):.1f}x** ({min(ratios):.1f} to {max(ratios):.1f})",
        str(len(rounds)),
        overhead,
        memory,
    ]


def _format_milliseconds(milliseconds: float) -> str:
    return f"{milliseconds:.3g}" if milliseconds < 100 else f"{milliseconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS_PATH)
    parser.add_argument("--update", type=Path, metavar="FILE.md", help="replace the table between this page's markers")
    args = parser.parse_args()
    table = format_table(json.loads(args.results.read_text()))
    if not args.update:
        print(table)
        return
    page, table_count = TABLE_PATTERN.subn(lambda _: table, args.update.read_text(encoding="utf-8"))
    if not table_count:
        parser.error(f"{args.update} lacks the lines <!-- race table --> and <!-- end of race table -->")
    args.update.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
