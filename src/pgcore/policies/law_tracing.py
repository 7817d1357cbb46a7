"""Compile a control law, and its score.

With memory m, the outputs μ depend on θ through all the earlier steps. So S = ∂m/∂θ is carried
along with m: S′ = ∂m′/∂θ + (∂m′/∂m) S, and then dμ/dθ = ∂μ/∂θ + (∂μ/∂m) S. Only the entries of S
that can differ from 0 are kept.
"""

from functools import reduce
from itertools import pairwise
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from .._base import checks as check
from .._base.checks import Array
from ..tracing.derivatives import pull_back, substituted
from ..tracing.errors import TraceError
from ..tracing.functions import either, where
from ..tracing.layout import Layout, numbers_in, parts_of, with_truths
from ..tracing.plain import unknown_observations
from ..tracing.program import Program
from ..tracing.signatures import Caller
from ..tracing.symbols import Trace, is_number, real
from ..tracing.tracer import Tracer, on_every_path, probes_for, to_program
from .law_parameters import Parameters, as_arrays

THETA, OBSERVATION, MEMORY, OUTPUTS, SCORE = range(5)  # the buffers, as in law.pyx
NUDGE = 1e-30


class Programs(NamedTuple):
    """As in law.pyx. A law without a score has only the first."""

    forward: Program
    sensitive: Program
    backward: Program | None
    outputs: int
    memories: int

    @property
    def linear(self) -> bool:
        """Whether the score depends on θ through the noise alone."""
        if self.backward is None or self.memories:
            return False
        nodes = self.backward.formula.nodes
        return not any(x.operation == "input" and x.detail[0] == THETA for x in nodes)


class Formula:
    """The user's function, from rows to a row: the next memory, and then the outputs.

    The count of steps is one more number of memory, where it is needed.
    """

    def __init__(self, function: Any, parameters: Parameters, memory: Any) -> None:
        names = ("theta", "observation", "memory")[: 2 + (memory is not None)]
        self._call = Caller("function", function, names, by_name=("step",))
        self.parameters = parameters
        structured = type(memory) is not list and parts_of(memory) is not None
        of_integers = type(memory) is np.ndarray and memory.dtype.kind in "iub"
        if not (memory is None or structured or of_integers or is_number(memory)):
            memory = as_arrays(memory, "memory")
        self._layout = None if memory is None else Layout.of(memory, "memory")
        self.first_memory = self._layout.flatten(memory, "memory") if self._layout else []
        check.finite_array("memory", self.first_memory)
        self.needs_clock = self._call.takes("step") or any(self.first_memory)

    def __call__(self, theta: Any, observation: Any, remembered: Any) -> list[Any]:
        size, parameters = len(self.first_memory), self.parameters
        memory, clock = list(remembered[:size]), list(remembered[size:])
        values = parameters.layout.build(list(map(mul, theta, parameters.scales)))
        arguments = [values, Layout(shape=(len(observation),)).build(observation)]
        step, ticked = Layout(kind="i").build(clock or [0.0]), [x + 1 for x in clock]
        if self._layout is None:
            return ticked + numbers_in(self._call(*arguments, step), "the action")
        if any(self.first_memory):  # the kernel starts it at zero
            memory = [where(clock[0] == 0, *x) for x in zip(self.first_memory, memory, strict=True)]
        result = self._call(*arguments, self._layout.build(memory), step)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"a law with memory must return (action, memory), got {result!r}.")
        memory = self._layout.flatten(result[1], "the memory")
        return memory + ticked + numbers_in(result[0], "the action")


def compile_law(tracer: Tracer, formula: Formula, inputs: int, scored: bool) -> Programs:
    d, first = formula.parameters.size, formula.parameters.first
    size = len(formula.first_memory) + (formula.needs_clock or not inputs)

    def on_symbols(trace: Trace) -> list[Any]:
        theta, seen = trace.inputs(THETA, d), trace.inputs(OBSERVATION, inputs)
        return with_truths(
            lambda memory: on_every_path(lambda: formula(theta, seen, memory)),
            trace.inputs(MEMORY, size),
            [*formula.first_memory, 0.0][:size],
        )

    trace, results = tracer.trace(
        on_symbols, lambda: formula(first, np.zeros(inputs), np.zeros(size)), unrolls=scored
    )
    memory, outputs = results[:size], results[size:]
    check.integer("the size of the law's action", len(outputs), 1, check.MAX_WIDTH)
    forward = to_program(trace, {MEMORY: memory, OUTPUTS: outputs})
    _check(tracer, formula, forward, inputs, size, len(outputs))
    if not scored:
        return Programs(forward, forward, None, len(outputs), size)
    try:
        with trace.active():
            sensitivities, score = _derivatives(trace, formula.parameters, results, size)
    except TraceError as error:
        error.add_note("That counts its derivatives. With sigma=0, it needs none.")
        raise
    sensitive = to_program(trace, {MEMORY: memory + sensitivities, OUTPUTS: outputs})
    backward = to_program(trace, {SCORE: score})
    return Programs(forward, sensitive, backward, len(outputs), size + len(sensitivities))


def _derivatives(
    trace: Trace, parameters: Parameters, results: list[Any], size: int
) -> tuple[list[Any], list[Any]]:
    """The next S, and the running sum of the score. The first `size` results are the memory."""
    d = parameters.size
    theta, results = _off_zero(trace, parameters, [real(x) for x in results])
    variables, memory, outputs = theta + trace.inputs(MEMORY, size), results[:size], results[size:]
    partials = [pull_back([x], [1.0], variables) for x in memory]
    reach = _reach(partials, d)
    rows = iter(trace.inputs(MEMORY, size + sum(map(len, reach)))[size:])
    carried = [{j: next(rows) for j in own} for own in reach]

    def by_theta(partial: dict[int, Any], j: int) -> Any:
        terms = [partial[j]] if j in partial else []
        terms += [partial[i] * s[j] for i, s in enumerate(carried, d) if i in partial and j in s]
        return reduce(np.add, terms) if terms else 0.0

    following = [by_theta(x, j) for x, own in zip(partials, reach, strict=True) for j in own]
    weights, sums = trace.inputs(OUTPUTS, len(outputs)), trace.inputs(SCORE, d)
    partial = pull_back(outputs, weights, variables)
    # An ended episode has no weights and shows zeros, of which a formula may make NaN.
    weighted = reduce(either, weights, False)
    return following, [x + where(weighted, by_theta(partial, j), 0.0) for j, x in enumerate(sums)]


def _off_zero(
    trace: Trace, parameters: Parameters, results: list[Any]
) -> tuple[list[Any], list[Any]]:
    """θ with its zeros moved a little, and the results there.

    Gains often start at zero, where every step would sit on a kink of `abs` or `max`. Two kinks
    that cancel, as in sign(z) min(|z|, 1), do so only if both are approached from one side.
    """
    nudges = NUDGE * np.sqrt(np.arange(parameters.size) + np.pi)  # no simple sum of them is zero
    if parameters.bounds is not None:
        nudges[parameters.bounds[1] <= 0] *= -1
    theta = trace.inputs(THETA, parameters.size)
    moved = {x.index: where(x == 0, nudge, x) for x, nudge in zip(theta, nudges, strict=True)}
    return list(moved.values()), substituted(results, moved)


def _reach(partials: list[dict[int, Any]], d: int) -> list[list[int]]:
    """For each number of memory, the parameters that it can depend on."""
    reach = [{j for j in partial if j < d} for partial in partials]
    while True:
        wider = [
            own.union(*(reach[i - d] for i in partial if i >= d))
            for own, partial in zip(reach, partials, strict=True)
        ]
        if wider == reach:
            return list(map(sorted, reach))
        reach = wider


def _check(
    tracer: Tracer, formula: Formula, forward: Program, inputs: int, size: int, outputs: int
) -> None:
    """Along one episode, at parameters near the first."""
    parameters, seen = formula.parameters, unknown_observations(inputs)[: probes_for(forward)]
    thetas = parameters.first + 0.1 * np.random.default_rng(0).normal(
        size=(len(seen), parameters.size)
    )
    thetas = thetas if parameters.bounds is None else thetas.clip(*parameters.bounds)

    def split(rows: Array) -> list[Array]:
        return np.split(rows, [parameters.size, parameters.size + inputs], axis=-1)

    def in_lanes(rows: Array) -> Array:
        return np.hstack(forward(*split(rows), np.zeros((len(rows), outputs)))[MEMORY:])

    rows = np.hstack([thetas, seen, np.zeros((len(seen), size))])
    for before, row in pairwise(rows):
        if np.isfinite(memory := in_lanes(before[None])[0, :size]).all():
            row[len(row) - size :] = memory
    names = [f"number {i} of the memory" for i in range(size)] + [
        f"output {i}" for i in range(outputs)
    ]
    tracer.check("the law", rows, lambda row: formula(*split(row)), in_lanes, names)
