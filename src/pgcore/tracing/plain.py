"""Compile a function that draws no random numbers and keeps no state, such as a reward."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import Array
from .program import Program
from .symbols import Trace
from .tracer import Tracer, on_every_path, probes_for, to_program


def compile_plain(
    tracer: Tracer, name: str, run: Callable[..., list[Any]], examples: list[Array], into: int
) -> Program:
    """`run` takes a list of numbers for each buffer. Its results go `into` one, or into the next.

    `examples` has some rows of inputs, (n, size), for each buffer.
    """
    sizes = [x.shape[1] for x in examples]

    def on_symbols(trace: Trace) -> list[Any]:
        return on_every_path(lambda: run(*(trace.inputs(*x) for x in enumerate(sizes))))

    def split(rows: Array) -> list[Array]:
        return np.split(rows, np.cumsum(sizes)[:-1], axis=-1)

    def in_lanes(rows: Array) -> Array:
        return program(*split(rows), np.empty((len(rows), len(results))))[into]

    rows = np.hstack(examples)
    trace, results = tracer.trace(on_symbols, lambda: run(*split(rows[0])))
    program = to_program(trace, {into: results})
    outputs = [f"result {i}" for i in range(len(results))]
    tracer.check(name, rows[: probes_for(program)], lambda x: run(*split(x)), in_lanes, outputs)
    return program


def unknown_observations(size: int) -> Array:
    """Examples of what any environment might show: zeros, small integers, and real numbers."""
    rng, scales = np.random.default_rng(0), np.geomspace(0.1, 10, 10)[:, None]
    reals = rng.permutation(scales) * rng.normal(size=(len(scales), size))
    return np.vstack([np.zeros(size), reals[:2], rng.integers(2, size=size), reals[2:]])
