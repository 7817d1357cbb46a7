"""Reverse-mode derivatives within a trace. They are symbols too, and compile with the rest."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .functions import where
from .graph import ancestors
from .symbols import Symbol, current, record


def _unless_zero(x: Any, slope: Any) -> Any:
    """Where the slope at 0 is infinite or undefined, as a norm's, it counts as 0."""
    return where(x == 0, 0.0, slope)


# The derivatives of y = f(x, …) by each argument, from y and the arguments.
PARTIALS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda y, a, b: (1.0, 1.0),
    "subtract": lambda y, a, b: (1.0, -1.0),
    "negative": lambda y, x: (-1.0,),
    "multiply": lambda y, a, b: (b, a),
    "fmuladd": lambda y, a, b, c: (b, a, 1.0),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "fabs": lambda y, x: (np.sign(x),),
    "copysign": lambda y, a, b: (np.sign(a) * np.copysign(1.0, b), 0.0),
    "fmod": lambda y, a, b: (1.0, np.rint((y - a) / b)),
    "sqrt": lambda y, x: (_unless_zero(x, 0.5 / y),),
    "cbrt": lambda y, x: (_unless_zero(x, y / (3 * x)),),
    "hypot": lambda y, a, b: (_unless_zero(y, a / y), _unless_zero(y, b / y)),
    "pow": lambda y, a, b: (
        where((a == 0) & (b < 1), 0.0, b * a ** (b - 1)),
        _unless_zero(a, y * np.log(a)),
    ),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (y + 1,),
    "exp2": lambda y, x: (math.log(2) * y,),
    "log": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "log2": lambda y, x: (1 / (math.log(2) * x),),
    "log10": lambda y, x: (1 / (math.log(10) * x),),
    "atan2": lambda y, a, b: tuple(_unless_zero(x, x / (a * a + b * b)) for x in (b, -a)),
    "sinh": lambda y, x: (np.cosh(x),),
    "cosh": lambda y, x: (np.sinh(x),),
    "tanh": lambda y, x: (1 - y * y,),
    "asinh": lambda y, x: (1 / np.hypot(x, 1.0),),
    "acosh": lambda y, x: (1 / np.sqrt((x - 1) * (x + 1)),),
    "atanh": lambda y, x: (1 / ((1 - x) * (1 + x)),),
}
STEPWISE = {"floor", "ceil", "trunc", "rint", "lookup"}


def substituted(values: list[Any], replacements: dict[int, Any]) -> list[Any]:
    """The same values, worked out with other symbols in place of some nodes."""
    trace = current()
    graph, indices = trace.graph, list(map(trace.index, values))
    new = {index: trace.index(x) for index, x in replacements.items()}
    for index in ancestors(graph.nodes, indices, replacements):
        operation, arguments, detail, _, _ = graph.nodes[index]
        new[index] = graph.add(operation, tuple(new[x] for x in arguments), detail)
    return [trace.symbol(new[index]) for index in indices]


def pull_back(outputs: list[Any], weights: list[Any], inputs: list[Symbol]) -> dict[int, Any]:
    """The derivatives of Σ weights · outputs, by the place of each input that it depends on."""
    trace, varying = current(), {x.index for x in inputs}
    nodes = trace.graph.nodes
    order = ancestors(nodes, map(trace.index, outputs), varying)
    for index in order:
        node = nodes[index]
        if not (node.truth or node.operation in STEPWISE or varying.isdisjoint(node.arguments)):
            varying.add(index)

    adjoints: dict[int, Any] = {}

    def add(index: int, term: Any) -> None:
        if index in varying:
            adjoints[index] = adjoints[index] + term if index in adjoints else term

    for x, weight in zip(outputs, weights, strict=True):
        add(trace.index(x), weight)
    for index in filter(adjoints.__contains__, reversed(order)):
        node, adjoint = nodes[index], adjoints[index]
        if node.operation == "select":
            condition, if_true, if_false = node.arguments
            add(if_true, where(trace.symbol(condition), adjoint, 0.0))
            add(if_false, where(trace.symbol(condition), 0.0, adjoint))
            continue
        for argument, partial in _partials(index):
            if argument in varying:
                add(argument, _product(adjoint, partial))
    return {i: adjoints[x.index] for i, x in enumerate(inputs) if x.index in adjoints}


def _product(adjoint: Any, partial: Any) -> Any:
    """0 where the adjoint is: in a branch not taken or past an overflow, the partial may be NaN."""
    computed = type(partial) is Symbol and current().graph.nodes[partial.index].arguments
    return adjoint * (_unless_zero(adjoint, partial) if computed else partial)


def _partials(index: int) -> list[tuple[int, Any]]:
    trace = current()
    node = trace.graph.nodes[index]
    if node.operation == "result":  # a sine or a cosine, since a law's loops are unrolled
        (pair,) = node.arguments
        other = record("result", trace.symbol(pair), detail=1 - node.detail)
        return [(trace.graph.nodes[pair].arguments[0], -other if node.detail else other)]
    partials = PARTIALS[node.operation](*map(trace.symbol, (index, *node.arguments)))
    return list(zip(node.arguments, partials, strict=True))
