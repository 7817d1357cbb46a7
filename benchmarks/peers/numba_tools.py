from functools import cache

import numba
from numba.core import cgutils
from numba.extending import intrinsic

THREADS = numba.get_num_threads()
OPTIONS = {"fastmath": True, "error_model": "numpy"}


@intrinsic(prefer_literal=True)
def on_stack(_, size):
    """A pointer to doubles, which LLVM can keep in registers."""

    def generate(context, builder, signature, arguments):
        double = context.get_data_type(numba.float64)
        return cgutils.alloca_once(builder, double, size=size.literal_value)

    return numba.types.CPointer(numba.float64)(size), generate


@cache
def streams(rng):
    """A generator for each thread. A typed list spares converting them on every call."""
    return numba.typed.List(rng.spawn(THREADS))
