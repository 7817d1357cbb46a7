"""Errors that point at the user's own line."""

import dis
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FrameType
from typing import TypeVar

import numpy
import scipy

PACKAGES = [Path(file).parent for file in (numpy.__file__, scipy.__file__, Path(__file__).parent)]
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class TraceError(TypeError, ValueError):
    """A user's function does something that cannot be compiled."""


E = TypeVar("E", bound=Exception)


def as_pythons_own(error: E) -> E:
    """Mark an error that pgcore raises in Python's place."""
    vars(error)["pythons_own"] = True
    return error


@cache
def is_library(filename: str) -> bool:
    """Whether a file is Python's, NumPy's, SciPy's or pgcore's, and so not the user's."""
    path = Path(filename)
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    standard = path.is_relative_to(STANDARD_LIBRARY) and not installed
    return standard or filename.startswith("<frozen") or any(map(path.is_relative_to, PACKAGES))


def refusal(problem: str) -> TraceError:
    """At the innermost of the user's lines that is running now."""
    return refusal_among(problem, traceback.walk_stack(sys._getframe()))


def refusal_among(problem: str, frames: Iterable[tuple[FrameType, int]]) -> TraceError:
    """At the first of these lines that is the user's."""
    for frame, line in frames:
        if not is_library(frame.f_code.co_filename):
            return refusal_at(problem, frame.f_code.co_filename, line)
    return TraceError(problem)


def refusal_at(problem: str, filename: str, line: int) -> TraceError:
    text = linecache.getline(filename, line).strip()
    return TraceError(f'{problem}\n  File "{filename}", line {line}\n    {text}'.rstrip())


def is_pythons_own(error: BaseException) -> bool:
    """Whether Python would raise it too: a user's `raise` or `assert`, or a missing value."""
    if hasattr(error, "pythons_own"):
        return True
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or is_library(last.tb_frame.f_code.co_filename):
        return False
    if isinstance(error, UnboundLocalError):
        return True
    return last.tb_frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
