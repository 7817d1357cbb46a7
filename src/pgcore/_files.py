"""Saved learners: one .npz file, written atomically and read without pickle."""

import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Shape

VERSION = 1


def save(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with open(draft, "xb") as file:
            np.savez(file, pgcore_format=VERSION, **arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


class Saved:
    def __init__(self, path: str, arrays: dict[str, NDArray[Any]]) -> None:
        self.path, self.arrays = path, arrays
        self.sizes: dict[str, int] = {}

    def count(self, prefix: str) -> int:
        return sum(name.startswith(prefix) for name in self.arrays)

    def take(self, name: str, kinds: str, shape: Shape | None = ()) -> NDArray[Any]:
        """An array of one of these dtype kinds, and of this shape unless that is None."""
        array = self.arrays.get(name)
        if not (isinstance(array, np.ndarray) and array.dtype.kind in kinds):
            raise self.damaged(name)
        if shape is not None and (array.ndim != len(shape) or not self._fits(array.shape, shape)):
            raise self.damaged(name)
        return np.array(array, np.float64, order="C") if array.dtype.kind == "f" else array

    def damaged(self, name: str) -> ValueError:
        return ValueError(f"{self.path} is damaged: {name!r} is missing or has the wrong form.")

    def _fits(self, sizes: tuple[int, ...], shape: Shape) -> bool:
        return all(
            size == (self.sizes.setdefault(wanted, size) if isinstance(wanted, str) else wanted)
            for size, wanted in zip(sizes, shape, strict=True)
        )


def load(path: str | os.PathLike[str]) -> Saved:
    name = os.fspath(path)
    foreign = ValueError(f"{name} is not a file that pgcore saved.")
    with open(path, "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise foreign
        file.seek(0)
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
                ours = "pgcore_format.npy" in archive.namelist()
            file.seek(0)
            arrays = (
                dict(np.load(file, allow_pickle=False)) if ours and size <= check.MAX_BYTES else {}
            )
        except Exception as error:  # zipfile and NumPy raise many kinds on damaged bytes
            raise ValueError(f"{name} is truncated or damaged: {error}") from None
    if not ours:
        raise foreign
    check.fits(name, size)
    saved = Saved(name, arrays)
    if (version := int(saved.take("pgcore_format", "i"))) > VERSION:
        raise ValueError(
            f"{name} has format {version}, from a newer pgcore; this one reads up to {VERSION}."
        )
    return saved
