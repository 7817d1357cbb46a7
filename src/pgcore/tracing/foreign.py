"""The functions that compiled code calls for each lane: the C library's, and variates.pyx."""

import ctypes
from collections.abc import Callable
from functools import cache

from .._kernels import variates
from .._kernels.tables import address_in


def address_of(name: str) -> int:
    if capsule := variates.__pyx_capi__.get(name):
        return address_in(capsule)
    return ctypes.cast(getattr(ctypes.CDLL(None), name), ctypes.c_void_p).value or 0


@cache
def from_python(name: str, arguments: int) -> Callable[..., float]:
    return ctypes.CFUNCTYPE(*[ctypes.c_double] * (1 + arguments))(address_of(name))
