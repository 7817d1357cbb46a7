"""Loops that the compiled code keeps as loops."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar

from .._base import checks as check
from .arrays import is_symbolic
from .branches import explore
from .calls import adapt
from .errors import refusal
from .functions import either
from .layout import Layout, with_truths
from .snapshots import Snapshot
from .symbols import NOT_AN_INTEGER, Symbol, current, is_tracing, is_truth, real, record

State = TypeVar("State")


def repeat(n: int, body: Callable[[State], State], state: State) -> State:
    """Apply `body` to `state` n times, as for the substeps of an integrator.

    A simulator's `for` loop is unrolled, which takes long to compile if it has many rounds. This is
    compiled once. `state` may be anything that a simulator's state may be, and `body` works on a
    copy of it. `body` may read other values and draw random numbers, but must change nothing else.
    """
    if is_symbolic(n):
        raise refusal(NOT_AN_INTEGER)
    n = check.integer("n", n, 0, check.MAX_ROUNDS)
    if not callable(body):
        raise TypeError(f"body must be a function from a state to the next, got {body!r}.")
    if is_tracing() and not current().unrolls and n > 1:
        return _as_loop(n, body, state)  # type: ignore[no-any-return]
    body, state = adapt(body) if is_tracing() else body, deepcopy(state)
    for _ in range(n):
        state = body(state)
    return state


def _as_loop(n: int, body: Callable[[Any], Any], state: Any) -> Any:
    trace, layout = current(), Layout.of(state, "the state of repeat")
    firsts = layout.flatten(state, "the state of repeat")
    depth, snapshot = trace.depth, Snapshot(body)
    carries = [record("carry", detail=(depth, i)) for i in range(len(firsts))]

    def one_round(values: list[Any]) -> list[Any]:
        following = adapt(body)(layout.of_symbols(iter(values)))
        if snapshot.changed():
            raise refusal("the body of repeat changes a value outside it. Put that in its state.")
        return layout.flatten(following, "what the body of repeat returns")

    def every_path(values: list[Any]) -> list[Any]:
        trace.drawn, trace.failed = 0, False
        return [*explore(lambda: one_round(values)), trace.failed]

    def traced(first_draw: Any) -> tuple[list[Any], list[bool]]:
        """A round's results, and the kinds of random numbers that it draws."""
        outer = trace.normals, trace.drawn, trace.first_draw, trace.failed
        trace.normals, trace.first_draw, trace.depth = [], first_draw, depth + 1
        try:
            return with_truths(every_path, carries, firsts), trace.normals
        finally:
            trace.normals, trace.drawn, trace.first_draw, trace.failed = outer
            trace.depth = depth

    (*nexts, fails), normals = traced(0.0)
    again, _ = traced(0.0)
    if list(map(trace.index, again)) != list(map(trace.index, [*nexts, fails])):
        raise refusal("the body of repeat keeps a value between its rounds. Put that in its state.")
    if normals:  # now that it is known how far each round moves on
        check.integer(
            "the random numbers that repeat draws", n * len(normals), 0, check.MAX_OPERATIONS
        )
        start = trace.reserve(normals * n) + len(normals) * record("counter", detail=(depth,))
        (*nexts, fails), _ = traced(start)
    if type(fails) is Symbol:  # one more carry says whether any round has failed
        firsts.append(False)
        nexts.append(either(record("carry", detail=(depth, len(nexts))), fails))
    loop = record("loop", *map(real, firsts + nexts), detail=(depth, n))
    lasts = [record("result", loop, detail=i) for i in range(len(firsts))]
    lasts = [
        x != 0 if is_truth(firsts[i]) and is_truth(nexts[i]) else x for i, x in enumerate(lasts)
    ]
    trace.failed = either(trace.failed, type(fails) is Symbol and lasts[-1])
    return layout.of_symbols(iter(lasts))
