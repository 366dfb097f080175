#!/usr/bin/env python3
"""Draws the time for each element of sort, topk and mode against the length of the rows, as an SVG file."""

import argparse
import math
from collections import defaultdict
from pathlib import Path

from compare import medians
from svg import GRID, page, text

OPERATIONS = {"sort": "sort", "topk": "topk, k = min(32, length / 2)", "mode": "mode"}
COLOURS = {"libtorch": "#888888", "random": "#0072b2", "sorted": "#009e73", "equal": "#e69f00", "narrow": "#cc79a7"}
WIDTH, HEIGHT, MARGIN = 300, 260, 44
LONGEST_LOG2, SLOWEST_LOG10 = 24, 5

# For each operation and line, the picoseconds an element takes at each length.
Curves = dict[tuple[str, str], dict[int, float]]


def measure(program: str, pattern: str, line: str | None, curves: Curves) -> None:
    for name, run in medians(program, "cuda", pattern).items():
        _, operation, data, length = name.split("/")
        elements = (1 << LONGEST_LOG2) // int(length) * int(length)
        curves[operation, line or data][int(length)] = run["real_time"] * 1e6 / elements


def panel(left: int, operation: str, curves: Curves) -> list[str]:
    def x(length: float) -> float:
        return left + WIDTH * (math.log2(length) - 1) / (LONGEST_LOG2 - 1)

    def y(picoseconds: float) -> float:
        return MARGIN + HEIGHT * (1 - math.log10(picoseconds) / SLOWEST_LOG10)

    parts = [text(left + WIDTH / 2, MARGIN - 10, OPERATIONS[operation])]
    for power in range(SLOWEST_LOG10 + 1):
        parts.append(f'<path d="M{left} {y(10**power):.0f}h{WIDTH}" stroke="{GRID}"/>')
        parts.append(text(left - 4, y(10**power) + 4, f"{10**power}", "end"))
    parts += [text(x(2**power), MARGIN + HEIGHT + 16, f"2^{power}") for power in range(4, LONGEST_LOG2 + 1, 4)]
    for line, colour in reversed(COLOURS.items()):
        points = " ".join(f"{x(length):.1f},{y(time):.1f}" for length, time in sorted(curves[operation, line].items()))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
    return parts


def draw(curves: Curves) -> str:
    width = len(OPERATIONS) * (WIDTH + MARGIN + 12) + 16
    height = HEIGHT + 2 * MARGIN + 10
    parts: list[str] = []
    for place, operation in enumerate(OPERATIONS):
        parts += panel(MARGIN + 6 + place * (WIDTH + MARGIN + 12), operation, curves)
    for place, (line, colour) in enumerate(COLOURS.items()):
        label = "libtorch, random" if line == "libtorch" else f"tensor, {line}"
        parts.append(text(width / 2 + (place - 2) * 130, height - 12, label, colour=colour))
    return page(width, height, "picoseconds for each element, against the length of the rows", parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, help="the tensor_bench program")
    parser.add_argument("--libtorch", required=True, help="the libtorch_bench program")
    parser.add_argument("--output", required=True, type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    curves: Curves = defaultdict(dict)
    measure(arguments.ours, "^lengths/", None, curves)
    measure(arguments.libtorch, "^lengths/.*/random/[0-9]*[02468]/", "libtorch", curves)
    arguments.output.write_text(draw(curves))
    for (operation, line), times in curves.items():
        print(operation, line, *(f"{length}:{time:.0f}" for length, time in sorted(times.items())))


if __name__ == "__main__":
    main()
