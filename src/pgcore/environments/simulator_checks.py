"""Run a compiled simulator outside the loop, to compare it with Python on its own states."""

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Array
from ..tracing.program import Program
from ..tracing.randomness import DRAWS, PythonGenerator
from ..tracing.tracer import Tracer, probes_for
from .dynamics import Dynamics
from .spaces import Discrete, Space

STATE, ACTION, REWARD, ENDED = range(DRAWS + 1, DRAWS + 5)  # the buffers, as in traced.pyx
PROBED_STEPS = 24  # the states come from so many first steps of an episode
KINDS = 2  # of random number: uniform, and normal


class Compiled(NamedTuple):
    """`reset` or `step`."""

    program: Program
    normals: list[bool]  # for each random number that it reads, or else that is uniform

    def runs(self) -> list[int]:
        """As traced.pyx reads them."""
        return [x for normal, run in groupby(self.normals) for x in (int(normal), len(list(run)))]

    def __call__(self, draws: Array, states: Array, actions: Array) -> Array:
        """Rows of state, reward and end. `draws` is (n, 2, some), of which it takes what suits."""
        kinds, last = np.array(self.normals, int), np.zeros((len(draws), 1))
        numbers = draws[:, kinds, np.arange(len(kinds)) % draws.shape[2]]
        buffers = self.program(numbers, states, actions, last, last)
        return np.hstack([buffers[STATE], buffers[REWARD], buffers[ENDED]])


def check_dynamics(
    tracer: Tracer, dynamics: Dynamics, space: Space, reset: Compiled, step: Compiled
) -> None:
    """In a probe all draws of a kind are equal, since Python skips those of a branch not taken.

    So a probe is a row: one uniform and one normal number, and then any state and action.
    """
    rng, n = np.random.default_rng(0), probes_for(step.program)
    width = dynamics.shown + dynamics.size
    names = [f"observation {i}" for i in range(dynamics.shown)]
    names += [f"number {i} of the state" for i in range(dynamics.size)]

    def reset_in_python(row: Array) -> list[Any]:
        return dynamics.as_row(dynamics.start(_generator(row)))

    def reset_in_lanes(rows: Array) -> Array:
        return reset(rows[..., None], np.zeros((len(rows), width)), rows[:, :0])[:, :width]

    def step_in_python(row: Array) -> list[Any]:
        _, state, action = np.split(row, [KINDS + dynamics.shown, KINDS + width])
        numbers = dynamics.advance(state, action, _generator(row))
        return dynamics.as_row(numbers) + numbers[-2:]

    def step_in_lanes(rows: Array) -> Array:
        draws, states, actions = np.split(rows, [KINDS, KINDS + width], axis=1)
        return step(draws[..., None], states, actions)

    draws = _draws(rng, n, 1)[..., 0]
    tracer.check("reset", draws, reset_in_python, reset_in_lanes, names)
    states = _some_states(rng, n, width, space, reset, step)
    probes = np.hstack([draws, states, _actions(rng, n, space)])
    probes = probes[~np.isnan(probes).any(axis=1)]
    tracer.check("step", probes, step_in_python, step_in_lanes, [*names, "the reward", "ended"])


def _some_states(
    rng: np.random.Generator, n: int, width: int, space: Space, reset: Compiled, step: Compiled
) -> Array:
    """Each from an episode of its own, after more steps than the one before."""
    most = max(1, len(reset.normals), len(step.normals))
    states = reset(_draws(rng, n, most), np.zeros((n, width)), np.empty((n, 0)))[:, :width]
    lengths = np.linspace(0, 1, n) ** 2 * PROBED_STEPS
    for taken in range(1, PROBED_STEPS + 1):
        following = step(_draws(rng, n, most), states, _actions(rng, n, space))
        going = (taken <= lengths) & ~np.isnan(following).any(axis=1) & (following[:, -1] == 0)
        states[going] = following[going, :width]
    return states


def _draws(rng: np.random.Generator, n: int, count: int) -> Array:
    return np.stack([rng.random((n, count)), rng.standard_normal((n, count))], axis=1)


def _actions(rng: np.random.Generator, n: int, space: Space) -> Array:
    if isinstance(space, Discrete):
        return rng.integers(space.size, size=(n, 1)).astype(float)
    return rng.normal(size=(n, space.size)) * 10 ** rng.uniform(-1, 0.5, (n, 1))


def _generator(probe: Array) -> PythonGenerator:
    return PythonGenerator(lambda normal: probe[int(normal)])
