#!/usr/bin/env python3
"""Fails if a public function has no doc comment. One comment serves a function's overloads and its forms."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[2] / "include" / "tensor"
INTERNAL = re.compile(r"^namespace (tensor::)?detail \{$.*?^\}(  // namespace \S*)?$", re.MULTILINE | re.DOTALL)
# Directly, or through a macro that declares each form.
DECLARATION = re.compile(r"TENSOR_API [^(]*?(\w+)\(.*|TENSOR_[A-Z_]+\(([a-z]\w*).*")
FORM = re.compile(r"^new_|(_like)?(_out|_)?$")


def declarations(text: str) -> Iterator[tuple[str, bool]]:
    """Each one's name without what marks its form, and whether a comment stands right above it or after it."""
    lines = INTERNAL.sub("", text).splitlines()
    for above, line in zip(["", *lines], lines, strict=False):
        if match := DECLARATION.fullmatch(line):
            yield FORM.sub("", match[1] or match[2]), above.startswith("///") or "///<" in line


def main() -> None:
    found = [each for header in sorted(HEADERS.glob("*.h")) for each in declarations(header.read_text())]
    missing = {name for name, _ in found} - {name for name, commented in found if commented}
    sys.exit("\n".join(f"{name} has no doc comment" for name in sorted(missing)) or None)


if __name__ == "__main__":
    main()
