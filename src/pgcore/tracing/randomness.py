"""The `rng` that a simulator's functions get, when they are traced and when they are run."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .distributions import Distributions
from .errors import refusal
from .symbols import Symbol, current, record

DRAWS = 0  # the buffer of random numbers
UNUSED = np.random.SFC64(0)  # a Generator must have one, and making it takes as long as a step


class TracedGenerator(Distributions):
    def _draw(self, normal: bool) -> Any:
        row = current().reserve([normal])
        if type(row) is Symbol:
            return record("draw", row, detail=DRAWS)
        return record("input", detail=(DRAWS, int(row)))

    def _otherwise(self, name: str) -> Any:
        known = ", ".join(name for name in vars(Distributions) if not name.startswith("_"))
        raise refusal(f"rng.{name} cannot be compiled in this form. Build it from {known}.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"rng is like a numpy.random.Generator, which has no {name!r}.")
        return self._otherwise(name)


class PythonGenerator(Distributions, np.random.Generator):  # type: ignore[misc]
    """Gives the numbers of the compiled code. What that lacks is NumPy's own, seeded from them."""

    def __init__(self, draw: Callable[[bool], Any]) -> None:
        np.random.Generator.__init__(self, UNUSED)
        self._draw = draw  # type: ignore[method-assign,assignment]

    def _otherwise(self, name: str) -> Any:
        return getattr(np.random.default_rng(int(self._draw(False) * 2**52)), name)

    def __getattribute__(self, name: str) -> Any:
        numpys = name in vars(np.random.Generator) and name not in vars(Distributions)
        return (
            self._otherwise(name) if numpys and name[0] != "_" else super().__getattribute__(name)
        )
