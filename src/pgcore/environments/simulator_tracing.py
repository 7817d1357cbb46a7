"""Compile a simulator's dynamics."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._kernels.layouts import Constants
from ..tracing.branches import explore
from ..tracing.functions import where
from ..tracing.graph import Node, Place, ancestors
from ..tracing.layout import with_truths
from ..tracing.randomness import DRAWS, TracedGenerator
from ..tracing.symbols import Symbol, Trace, is_truth
from ..tracing.tracer import DIGEST, Tracer, on_every_path, to_program
from .base import FREE
from .dynamics import Dynamics, some_generator
from .simulator_checks import ACTION, ENDED, REWARD, STATE, Compiled, check_dynamics
from .spaces import Discrete, Space

OPERATIONS_PER_NUMBER = 4  # that cost as much as a number of a built-in environment's state


class InLanes:
    """Runs a simulator in traced.pyx. It keeps no function, so it pickles whatever they are."""

    def __init__(self, dynamics: Dynamics, functions: list[Any], space: Space) -> None:
        self._tracer = tracer = Tracer("Simulator", "pass compile=False", functions)
        with tracer.calling():
            dynamics.measure()
        self._reset = _compile_reset(tracer, dynamics)
        self._step, terminates = _compile_step(tracer, dynamics, space)
        check_dynamics(tracer, dynamics, space, self._reset, self._step)
        draws = max(len(self._reset.normals), len(self._step.normals))
        self.traits = {
            "kernel": "traced",
            "opaque": False,
            "stochastic": draws > 0,
            "terminates": terminates,
            "scratch": draws,
            "operations": self._step.program.operations,
            "work": self._step.program.operations // OPERATIONS_PER_NUMBER,
            "divergence_note": " Or step raised or indexed past an end; try compile=False.",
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
        state = trace.inputs(STATE, dynamics.shown + dynamics.size)[dynamics.shown :]
        action = trace.inputs(ACTION, width)
        action[0].choices = space.size if isinstance(space, Discrete) else 0

        def advance(state: list[Any]) -> list[Any]:
            stored.clear()
            stored.update(_observed_already(trace, dynamics, state))
            trace.failed, trace.drawn = False, 0
            return explore(lambda: dynamics.advance(state, action, TracedGenerator()))

        *numbers, reward, ended = with_truths(advance, state, dynamics.first_state)
        return [*numbers, where(trace.failed, np.nan, reward), ended]

    def in_python() -> None:
        dynamics.advance(dynamics.first_state, np.zeros(width), some_generator())

    trace, results = tracer.trace(on_symbols, in_python)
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
    worked_out = {
        x.index: row for row, x in enumerate(seen) if type(x) is Symbol and not is_truth(x)
    }
    return {
        index: (STATE, row)
        for index, row in worked_out.items()
        if nodes[index].arguments and not any(_is_draw(nodes[i]) for i in ancestors(nodes, [index]))
    }


def _is_draw(node: Node) -> bool:
    return node.operation == "draw" or (node.operation == "input" and node.detail[0] == DRAWS)
