#!/usr/bin/env python3
"""Measures the size of each library, and the time and memory to build and run first_result.cpp against it."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MEGABYTE = 1e6
RUNS = 5


def run(command: list[str]) -> tuple[float, float]:
    """The seconds that a command takes, and its peak memory in megabytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / MEGABYTE


def measure(libraries: list[Path], options: list[str], device: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/first_result"
        compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", str(ROOT / "benchmarks/first_result.cpp")]
        linking = ["-Wl,--no-as-needed", f"-Wl,-rpath,{libraries[0].parent}", *map(str, libraries)]
        build_seconds, _ = run([*compiler, *options, *linking, "-o", program])
        seconds, memory = zip(*(run([program, device]) for _ in range(RUNS)), strict=True)
    size = sum(library.stat().st_size for library in libraries) / MEGABYTE
    return [size, build_seconds, statistics.median(seconds), statistics.median(memory)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours", required=True, type=Path, help="libtensor.so")
    parser.add_argument("--libtorch", type=Path, help="the folder with libtorch's include and lib")
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    arguments = parser.parse_args()

    columns = {"target": [30, 1.5, 0.55, 250.0]}
    if root := arguments.libtorch:
        libraries = [root / "lib" / name for name in ("libtorch_cpu.so", "libtorch_cuda.so", "libc10.so")]
        present = [library for library in libraries if library.exists()]
        columns["libtorch"] = measure(present, ["-DWITH_LIBTORCH", f"-I{root}/include"], arguments.device)
    columns["tensor"] = measure([arguments.ours.resolve()], [f"-I{ROOT}/include"], arguments.device)

    rows = [
        "library, MB",
        "compiling and linking a small program, s",
        "its run, start to exit, s",
        "its peak memory, MB",
    ]
    print("| footprint | " + " | ".join(columns) + " |\n|--|" + "--:|" * len(columns))
    for index, name in enumerate(rows):
        print(f"| {name} | " + " | ".join(f"{values[index]:.3g}" for values in columns.values()) + " |")


if __name__ == "__main__":
    main()
