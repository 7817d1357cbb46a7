from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from ._checks import Array

Constants: TypeAlias = Sequence[int | float | Array]


def pack(constants: Constants) -> bytes:
    """Lay constants out as a kernel's struct: an int as Py_ssize_t, anything else as doubles."""
    return b"".join(
        np.asarray(item, np.intp if isinstance(item, int) else np.float64).tobytes()
        for item in constants
    )
