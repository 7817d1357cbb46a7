"""Compile a simulator's dynamics, and check the result on some states that they lead to."""

from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import Array
from .._kernels.layouts import Constants
from ..tracing.branches import explore
from ..tracing.functions import where
from ..tracing.graph import Place, ancestors
from ..tracing.layout import with_truths
from ..tracing.program import Program
from ..tracing.randomness import DRAWS, PythonGenerator, TracedGenerator
from ..tracing.symbols import Symbol, Trace
from ..tracing.tracer import DIGEST, Tracer, on_every_path, probes_for, to_program
from .base import FREE
from .dynamics import Dynamics, some_generator
from .spaces import Discrete, Space

STATE, ACTION, REWARD, ENDED = range(DRAWS + 1, DRAWS + 5)  # the buffers, as in traced.pyx
OPERATIONS_PER_NUMBER = 4  # that cost as much as a number of a built-in environment's state
PROBED_STEPS = 24  # the check's states come from so many first steps of an episode


class Compiled(NamedTuple):
    program: Program
    normals: list[bool]  # for each random number that it reads, or else that is uniform

    def runs(self) -> list[int]:
        """As traced.pyx reads them."""
        return [x for normal, run in groupby(self.normals) for x in (int(normal), len(list(run)))]

    def __call__(self, draws: Array, states: Array, actions: Array) -> Array:
        """Each row of states, reward and end. `draws` is (n, 2): each uniform, and each normal."""
        last = np.zeros((len(draws), 1))
        numbers = draws[:, np.array(self.normals, int)]
        buffers = self.program(numbers, states, actions, last, last)
        return np.hstack([buffers[STATE], buffers[REWARD], buffers[ENDED]])


class InLanes:
    """Runs a simulator in traced.pyx. It keeps no function, so it pickles whatever they are."""

    def __init__(self, dynamics: Dynamics, functions: list[Any], space: Space) -> None:
        self._tracer = tracer = Tracer("Simulator", "pass compile=False", functions)
        with tracer.calling():
            dynamics.measure()
        self._reset = _compile_reset(tracer, dynamics)
        self._step, terminates = _compile_step(tracer, dynamics, space)
        _check(tracer, dynamics, space, self._reset, self._step)
        draws = max(len(self._reset.normals), len(self._step.normals))
        self.traits = {
            "kernel": "traced",
            "opaque": False,
            "stochastic": draws > 0,
            "terminates": terminates,
            "scratch": draws,
            "operations": self._step.program.operations,
            "work": self._step.program.operations // OPERATIONS_PER_NUMBER,
            "divergence_note": " Or step raised an error there, which compile=False will show.",
        }

    def constants(self, states: int, actions: int) -> Constants:
        first, later = self._reset.runs(), self._step.runs()
        addresses = self._reset.program.address, self._step.program.address
        return [*addresses, len(first) // 2, len(later) // 2, *first, *later]

    def settings(self) -> dict[str, Any]:
        parts = {"reset": self._reset, "step": self._step}
        return {
            f"{DIGEST} of {name}": (x.program.formula.digest, *map(str, x.runs()))
            for name, x in parts.items()
        }

    def exclusive(self) -> AbstractContextManager[object]:
        self._tracer.require_unchanged()
        return FREE


def _compile_reset(tracer: Tracer, dynamics: Dynamics) -> Compiled:
    trace, start = tracer.trace(
        lambda trace: on_every_path(lambda: dynamics.start(TracedGenerator())),
        lambda: dynamics.start(some_generator()),
    )
    return Compiled(to_program(trace, {STATE: dynamics.as_row(start)}), trace.normals)


def _compile_step(tracer: Tracer, dynamics: Dynamics, space: Space) -> tuple[Compiled, bool]:
    width = 1 if isinstance(space, Discrete) else space.size
    stored: dict[int, Place] = {}

    def on_symbols(trace: Trace) -> list[Any]:
        state, action = (
            trace.inputs(STATE, dynamics.shown + dynamics.size),
            trace.inputs(ACTION, width),
        )
        action[0].choices = space.size if isinstance(space, Discrete) else 0

        def advance(state: list[Any]) -> list[Any]:
            stored.clear()
            stored.update(_observed_already(trace, dynamics, state))
            trace.failed, trace.drawn = False, 0
            return explore(lambda: dynamics.advance(state, action, TracedGenerator()))

        *numbers, reward, ended = with_truths(
            advance, state[dynamics.shown :], dynamics.first_state
        )
        return [*numbers, where(trace.failed, np.nan, reward), ended]

    first_state = np.array(dynamics.first_state, float)
    trace, results = tracer.trace(
        on_symbols, lambda: dynamics.advance(first_state, np.zeros(width), some_generator())
    )
    *_, reward, ended = results
    terminates = type(ended) is Symbol or bool(ended)
    buffers = {STATE: dynamics.as_row(results), REWARD: [reward], ENDED: [ended] * terminates}
    return Compiled(to_program(trace, buffers, stored), trace.normals), terminates


def _observed_already(trace: Trace, dynamics: Dynamics, state: list[Any]) -> dict[int, Place]:
    """What `observe` has already worked out of this state, such as a sine, is in its row."""
    normals, trace.normals = trace.normals, []
    trace.failed, trace.drawn = False, 0
    seen = explore(lambda: dynamics.observation(state, TracedGenerator()))
    trace.normals, nodes = normals, trace.graph.nodes
    found = {}
    for row, x in enumerate(seen):
        if type(x) is Symbol and nodes[x.index].arguments and not nodes[x.index].truth:
            needs = (nodes[i] for i in ancestors(nodes, [x.index]))
            if not any(
                n.operation == "draw" or (n.operation == "input" and n.detail[0] == DRAWS)
                for n in needs
            ):
                found[x.index] = STATE, row
    return found


def _check(
    tracer: Tracer, dynamics: Dynamics, space: Space, reset: Compiled, step: Compiled
) -> None:
    """In a probe all draws of a kind are equal, since Python skips those of a branch not taken."""
    rng, n, width = (
        np.random.default_rng(0),
        probes_for(step.program),
        dynamics.shown + dynamics.size,
    )
    names = [f"observation {i}" for i in range(dynamics.shown)]
    names += [f"number {i} of the state" for i in range(dynamics.size)]

    def draws() -> Array:
        return np.column_stack([rng.random(n), rng.standard_normal(n)])

    def actions() -> Array:
        if isinstance(space, Discrete):
            return rng.integers(space.size, size=(n, 1)).astype(float)
        return rng.normal(size=(n, space.size)) * 10 ** rng.uniform(-1, 0.5, (n, 1))

    def generator(row: Array) -> PythonGenerator:
        return PythonGenerator(lambda normal: row[int(normal)])

    def reset_in_lanes(rows: Array) -> Array:
        return reset(rows, np.zeros((len(rows), width)), rows[:, :0])[:, :width]

    def step_in_python(row: Array) -> list[Any]:
        numbers = dynamics.advance(
            row[2 + dynamics.shown : 2 + width], row[2 + width :], generator(row)
        )
        return dynamics.as_row(numbers) + numbers[-2:]

    def step_in_lanes(rows: Array) -> Array:
        return step(*np.split(rows, [2, 2 + width], axis=1))

    tracer.check(
        "reset",
        draws(),
        lambda x: dynamics.as_row(dynamics.start(generator(x))),
        reset_in_lanes,
        names,
    )
    states, steps_left = reset_in_lanes(draws()), np.linspace(0, 1, n) ** 2 * PROBED_STEPS
    for _ in range(PROBED_STEPS):
        following = step_in_lanes(np.hstack([draws(), states, actions()]))
        going = (steps_left >= 1) & np.isfinite(following).all(axis=1) & (following[:, -1] == 0)
        states[going], steps_left = following[going, :width], steps_left - 1
    probes = np.hstack([draws(), states, actions()])
    tracer.check("step", probes, step_in_python, step_in_lanes, [*names, "the reward", "ended"])
