#!/usr/bin/env python3
"""Passes files from NumPy and the safetensors package through this library, and reads them back with those.

Usage: files.py CONVERT DEVICE [FOLDER]    The folder keeps the files, as seeds for fuzzing.
"""

import io
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

DTYPES = ["?", "u1", "i1", "i2", "u2", "i4", "u4", "i8", "f2", "f4", "f8"]
WIDENED = {"uint16": "int32", "uint32": "int64"}


def arrays():
    random = np.random.default_rng(1)
    named = {
        dtype.replace("?", "bool"): random.integers(0, 70000, (2, 3, 4)).astype(dtype)
        for dtype in DTYPES
        if dtype != "f2"
    }
    return named | {"f2": np.float16([1.5, np.inf]), "x": np.float32(7), "é/empty": np.zeros((0, 3))}


def check_same(loaded, expected):
    assert loaded.keys() == expected.keys(), (loaded.keys(), expected.keys())
    for name, array in expected.items():
        assert loaded[name].dtype.name == WIDENED.get(array.dtype.name, array.dtype.name), name
        assert loaded[name].shape == array.shape, name
        assert np.array_equal(loaded[name], array), name


def check_conversions(convert, path, expected):
    outputs = [path.parent / f"ours-{name}" for name in ("x.npy", "stored.npz", "compressed.npz", "x.safetensors")]
    subprocess.run([*convert, path, *outputs], check=True)
    check_same({"x": np.load(outputs[0])}, {"x": expected["x"]})
    for output in outputs[1:3]:
        assert zipfile.ZipFile(output).testzip() is None
        check_same(dict(np.load(output)), expected)
    check_same(safetensors.numpy.load_file(outputs[3]), expected)
    with safetensors.safe_open(outputs[3], "numpy") as opened:
        assert opened.metadata() == {"writer": "tensor"}


class Pipe(io.BytesIO):
    """An archive that cannot be sought in has its sizes after each member."""

    def seek(self, *_):
        raise OSError


def written_files(folder):
    """Yields each file with the arrays in it."""
    named = arrays()
    for writer in (np.savez, np.savez_compressed):
        writer(folder / f"{writer.__name__}.npz", **named)
        yield folder / f"{writer.__name__}.npz", named

    pipe = Pipe()
    np.savez_compressed(pipe, **named)
    (folder / "streamed.npz").write_bytes(pipe.getvalue())
    yield folder / "streamed.npz", named

    safetensors.numpy.save_file(
        {name: np.asarray(array) for name, array in named.items()}, folder / "x.safetensors", {"a": "b"}
    )
    yield folder / "x.safetensors", named

    # One archive of every version, byte order and element order, as a process for each would be slow on a GPU.
    forms = {}
    with zipfile.ZipFile(folder / "forms.npz", "w") as archive:
        for name, array in named.items():
            for version, byte_order, order in ((1, ">", "F"), (2, "<", "F"), (3, ">", "C")):
                key = name if version == 1 else f"{name}{version}"
                forms[key] = np.array(array, array.dtype.newbyteorder(byte_order), order=order)
                with archive.open(f"{key}.npy", "w", force_zip64=version == 2) as member:
                    np.lib.format.write_array(member, forms[key], (version, 0))
    yield folder / "forms.npz", forms

    np.save(folder / "x.npy", forms["u4"])
    yield folder / "x.npy", {"x": forms["u4"]}


def main():
    with tempfile.TemporaryDirectory() as temporary:
        for path, expected in written_files(Path(sys.argv[3] if len(sys.argv) > 3 else temporary)):
            check_conversions(sys.argv[1:3], path, expected)
            print(path.name, "ok")


if __name__ == "__main__":
    main()
