#!/usr/bin/env python3
"""Draws each large case's speedup over libtorch as an SVG file, with a panel for each table that compare.py printed."""

import argparse
import math
import statistics
from collections import defaultdict
from pathlib import Path

from compare import ASIDE
from svg import GRID, INK, page, text

WIN, LOSS = "#0072b2", "#d55e00"
WIDTH, ROW, LEFT, TOP, GAP = 290, 18, 84, 46, 24
LEAST, MOST = 0.125, 128
SPEEDUP_COLUMN = 6

# Each family's speedups.
Families = dict[str, list[float]]


def read(table: Path) -> Families:
    families: Families = defaultdict(list)
    for line in table.read_text().splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        family, slash, _ = cells[1].partition("/")
        if slash and family not in ASIDE and cells[SPEEDUP_COLUMN]:
            families[family].append(float(cells[SPEEDUP_COLUMN]))
    return families


def panel(left: int, title: str, names: list[str], families: Families) -> list[str]:
    def x(speedup: float) -> float:
        return left + WIDTH * math.log(min(max(speedup, LEAST), MOST) / LEAST, MOST / LEAST)

    mean = statistics.geometric_mean(speedup for family in families.values() for speedup in family)
    parts = [text(left + WIDTH / 2, TOP - 10, f"{title}: {mean:.1f}&#215;")]
    for tick in (0.25, 1, 4, 16, 64):
        parts.append(f'<path d="M{x(tick):.0f} {TOP}v{ROW * len(names)}" stroke="{INK if tick == 1 else GRID}"/>')
        parts.append(text(x(tick), TOP + ROW * len(names) + 14, f"{tick}&#215;"))
    for row, name in enumerate(names):
        for speedup in families[name]:
            place = f'cx="{x(speedup):.1f}" cy="{TOP + ROW * (row + 0.5):.0f}"'
            parts.append(f'<circle {place} r="4" fill="{LOSS if speedup < 0.95 else WIN}" opacity="0.6"/>')
    return parts


def draw(tables: dict[str, Families]) -> str:
    names = list(dict.fromkeys(name for families in tables.values() for name in families))
    parts = [text(LEFT - 8, TOP + ROW * (row + 0.7), name, "end") for row, name in enumerate(names)]
    for place, (title, families) in enumerate(tables.items()):
        parts += panel(LEFT + place * (WIDTH + GAP), title, names, families)
    title = f"speedup over libtorch, a dot for each case; orange is over 5% slower; the scale stops at {MOST}&#215;"
    return page(LEFT + len(tables) * (WIDTH + GAP), TOP + ROW * len(names) + 24, title, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", required=True, action="append", nargs=2, metavar=("TITLE", "FILE"))
    parser.add_argument("--output", required=True, type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    arguments.output.write_text(draw({title: read(Path(table)) for title, table in arguments.table}))


if __name__ == "__main__":
    main()
