"""Conditions on simulated values. Both ways are taken, and each lane selects its own result.

`branch` does that for one `if`, where rewriting.py has found it in the source. Any other condition
reaches `Symbol.__bool__`, and `explore` then runs the whole function again for each path.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .aliases import choosers_behind
from .errors import is_pythons_own
from .functions import where
from .joins import Join, Unlike
from .layout import parts_of
from .snapshots import UNSET, Snapshot, same
from .symbols import Symbol, current, truth

BRANCH_COST = 30  # in operations that take as long to trace


class Outcome(NamedTuple):
    value: Any
    failed: Any
    drawn: int
    error: Exception | None  # if it raised one on every path


def as_condition(test: Any) -> Any:
    """A bool, or a symbol that is a truth."""
    if isinstance(test, np.ndarray) and test.size == 1:
        test = test.item()
    if type(test := truth(test)) is not Symbol:
        return test
    return current().decided.get(test.index, test)


def branch(test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """The result of one function or the other, and likewise all that they change."""
    condition, trace = as_condition(test), current()
    if type(condition) is Symbol and condition.index not in trace.unjoinable:
        snapshot = Snapshot(if_true, if_false)
        start, decided = _standing(None), trace.decided.copy()
        try:
            outcome = _both_ways(condition, snapshot, if_true, if_false)
        except Unlike as unlike:
            snapshot.fill(snapshot.contents)
            trace.decided = decided
            _resume(start)
            trace.chose_none |= unlike.args[not condition] is None
        else:
            return _resume(outcome)
    return if_true() if condition else if_false()


def _both_ways(
    condition: Symbol, snapshot: Snapshot, if_true: Callable[[], Any], if_false: Callable[[], Any]
) -> Outcome:
    if not snapshot.is_complete:
        raise Unlike(if_true, if_false)
    current().recorded += BRANCH_COST
    start, join = _standing(None), Join(condition, snapshot)
    first, after_first = _attempt(if_true, start), snapshot.now()
    snapshot.fill(snapshot.contents)
    second, after_second = _attempt(if_false, start), snapshot.now()
    if current().catching and (first.error or second.error):  # its handler must run
        raise Unlike(first, second)
    if second.error:
        snapshot.fill(after_first)
    elif not first.error:
        join.fill(after_first, after_second)
    outcome = _joined(join, condition, first, second)
    join.finish()
    return outcome


def explore(run: Callable[[], list[Any]]) -> list[Any]:
    """The numbers that `run` gives, on whichever path each lane takes. It must change nothing."""
    trace, start = current(), _standing(None)
    forced, decided, paths, shared = trace.forced, trace.decided, trace.paths, len(trace.shared)

    def below(path: dict[int, bool]) -> Outcome:
        trace.forced, trace.decided, trace.chose_none = path, decided.copy(), False
        outcome = _attempt(run, start)
        new = [condition for condition in trace.decided if condition not in path]
        trace.paths += len(new)  # the earliest go first, so that too many show soon
        others = [
            below(path | dict.fromkeys(new[:i], True) | {x: False}) for i, x in enumerate(new)
        ]
        for index, other in reversed(list(zip(new, others, strict=True))):
            condition = Symbol(trace, index)
            outcome = _joined(Join(condition, Snapshot()), condition, outcome, other)
        return outcome

    tried: set[int] = set()  # what stays stale came from outside a loop, and is mended there
    while True:
        trace.paths = 1
        outcome = below(decided.copy())
        if (misjoined := _misjoined(outcome, shared)) <= tried:
            break
        tried |= misjoined
        trace.unjoinable |= misjoined
    trace.forced, trace.decided, trace.paths = forced, decided, paths
    return _resume(outcome)  # type: ignore[no-any-return]


def _misjoined(outcome: Outcome, first_shared: int) -> set[int]:
    """The conditions and indices whose copies would have had to be the originals."""
    trace, numbers = current(), [] if outcome.error else outcome.value
    shared, trace.shared[first_shared:] = trace.shared[first_shared:], []
    changed = {chooser for chooser, x, then in shared if not same(then, parts_of(x) or {})}
    return changed | choosers_behind([*numbers, outcome.failed])


def _standing(value: Any) -> Outcome:
    return Outcome(value, current().failed, current().drawn, None)


def _resume(outcome: Outcome) -> Any:
    current().failed, current().drawn = outcome.failed, outcome.drawn
    if outcome.error:
        raise outcome.error
    return outcome.value


def _attempt(run: Callable[[], Any], start: Outcome) -> Outcome:
    _resume(start)
    try:
        return _standing(run())
    except Exception as error:
        # A chain of `if`s that covers every case still seems able to return None.
        if not (is_pythons_own(error) or (current().chose_none and _is_about_none(error))):
            raise
        return Outcome(UNSET, True, start.drawn, error)


def _is_about_none(error: Exception) -> bool:
    return "None" in str(error) or type(error) is ValueError


def _joined(join: Join, condition: Symbol, a: Outcome, b: Outcome) -> Outcome:
    value, failed = join.of(a.value, b.value), where(condition, a.failed, b.failed)
    return Outcome(value, failed, max(a.drawn, b.drawn), a.error and b.error)
