"""Saved runs: one .npz file, written atomically and read without pickle."""

import errno
import fcntl
import os
import stat
import zipfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from . import checks as check
from .checks import Shape

VERSION = 2


class RunFile:
    """A path that no one else may write, from the first `replace` until `close`.

    The lock is on the file itself, and a draft is locked before it takes that file's place. So no
    lock file is needed, and a process that is killed leaves nothing locked.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self.target = os.fspath(path), Path(path).resolve()
        self._locked: IO[bytes] | None = None
        _open_files.add(self)

    def replace(self, arrays: Mapping[str, Any], approve: Callable[[], None]) -> None:
        """`approve` is called if the file holds anything, and raises to keep that."""
        check.fits(self.name, sum(np.asarray(array).nbytes for array in arrays.values()))
        # Each save has the same draft, so it clears what a killed one left.
        draft = self.target.with_name(f".{self.target.name}.draft")
        try:
            with ExitStack() as undo:
                file = undo.enter_context(open(draft, "r+b", opener=_creating))
                self._lock(file, draft)
                undo.callback(draft.unlink, missing_ok=True)
                file.truncate(0)
                if self.target.exists():
                    self._inspect(file, approve)
                _write(file, arrays)
                os.replace(draft, self.target)
                undo.pop_all()
        except OSError as error:
            raise (
                error if error.errno is None else OSError(error.errno, error.strerror, self.name)
            ) from None
        self.close()
        self._locked = file

    def close(self) -> None:
        if self._locked is not None:
            self._locked.close()
            self._locked = None

    def _inspect(self, draft: IO[bytes], approve: Callable[[], None]) -> None:
        status = self.target.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it can be saved only as a regular file")
        if not (self._locked and os.path.samestat(status, os.fstat(self._locked.fileno()))):
            with open(self.target, "r+b") as file:  # which also refuses a read-only file
                self._lock(file, self.target)
        if status.st_size:
            approve()
        with suppress(PermissionError):  # some file systems have no modes
            os.fchmod(draft.fileno(), stat.S_IMODE(status.st_mode))

    def _lock(self, file: IO[bytes], path: Path) -> None:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = not os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            taken = True
        except OSError:  # some cluster file systems have no locks
            taken = False
        if taken:
            raise FileExistsError(f"{self.name} is in use by another run; wait, or save elsewhere.")


def _creating(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o666)


def _write(file: IO[bytes], arrays: Mapping[str, Any]) -> None:
    np.savez(file, pgcore_format=VERSION, **arrays)
    file.flush()
    os.fsync(file.fileno())


def _release_inherited_locks() -> None:
    """A forked worker may outlive the run."""
    for file in list(_open_files):
        file.close()


_open_files: WeakSet[RunFile] = WeakSet()
os.register_at_fork(after_in_child=_release_inherited_locks)


class Saved:
    def __init__(self, path: str, arrays: dict[str, NDArray[Any]]) -> None:
        self.path, self.arrays = path, arrays
        self.sizes: dict[str, int] = {}

    @property
    def version(self) -> int:
        return int(self.take("pgcore_format", "i"))

    def names_after(self, prefix: str) -> list[str]:
        return [name.removeprefix(prefix) for name in self.arrays if name.startswith(prefix)]

    def take(self, name: str, kinds: str, shape: Shape | None = ()) -> NDArray[Any]:
        """An array of one of these dtype kinds, and of this shape unless that is None."""
        array = self.arrays.get(name)
        if not (isinstance(array, np.ndarray) and array.dtype.kind in kinds):
            raise self.damaged(name)
        if shape is not None and (array.ndim != len(shape) or not self._fits(array.shape, shape)):
            raise self.damaged(name)
        return np.array(array, array.dtype.newbyteorder("="), order="C")

    def floats(self, name: str, shape: Shape = ()) -> NDArray[np.float64]:
        """Finite ones."""
        array = self.take(name, "f", shape).astype(np.float64)
        if not check.all_finite(array):
            raise self.damaged(name)
        return array

    def integers(self, name: str, shape: Shape = ()) -> NDArray[np.int64]:
        """Counts, none of which is negative."""
        array = self.take(name, "iu", shape).astype(np.int64)
        if np.any((array < 0) | (array >= 2**62)):
            raise self.damaged(name)
        return array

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
    if (version := saved.version) > VERSION:
        raise ValueError(
            f"{name} has format {version}, from a newer pgcore; this one reads up to {VERSION}."
        )
    return saved
