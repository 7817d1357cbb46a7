"""Conditions on simulated values. Both ways are taken, and each lane selects its own result.

`branch` does that for one `if`, where rewriting.py has found it in the source. Any other condition
reaches `Symbol.__bool__`, and `explore` then runs the whole function again for each path.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .arrays import elementwise
from .errors import is_pythons_own
from .functions import where
from .layout import from_parts, maker_of, parts_of
from .snapshots import UNSET, Contents, Snapshot, same
from .symbols import Symbol, current, is_number, truth


class Outcome(NamedTuple):
    value: Any
    failed: Any
    drawn: int
    error: Exception | None  # if it raised one on every path


class _Unlike(Exception):
    """Two values that no selection can join, such as two strings or arrays of two shapes."""


def as_condition(test: Any) -> Any:
    """A bool, or a symbol that is a truth."""
    if isinstance(test, np.ndarray) and test.size == 1:
        test = test.item()
    if type(test := truth(test)) is not Symbol:
        return test
    return current().decided.get(test.index, test)


def branch(test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """The result of one function or the other, and likewise all that they change."""
    if type(condition := as_condition(test)) is not Symbol:
        return if_true() if condition else if_false()
    trace, snapshot = current(), Snapshot(if_true, if_false)
    start, decided = _standing(None), trace.decided.copy()
    first, after_first = _attempt(if_true, start), snapshot.now()
    snapshot.fill(snapshot.contents)
    second, after_second = _attempt(if_false, start), snapshot.now()
    try:
        if second.error:
            snapshot.fill(after_first)
        elif not first.error:
            # Numbers first, since joining two containers reads what they hold.
            for deeply in False, True:
                pairs = zip(after_first, after_second, strict=True)
                snapshot.fill([_joined_contents(condition, a, b, deeply) for a, b in pairs])
        outcome = _joined_outcomes(condition, first, second)
    except _Unlike as unlike:
        snapshot.fill(snapshot.contents)
        trace.decided = decided
        _resume(start)
        trace.chose_none |= unlike.args[not condition] is None
        return if_true() if condition else if_false()
    return _resume(outcome)


def explore(run: Callable[[], list[Any]]) -> list[Any]:
    """The numbers that `run` gives, on whichever path each lane takes. It must change nothing."""
    trace, start = current(), _standing(None)
    outer = trace.forced, trace.decided, trace.paths

    def below(forced: dict[int, bool]) -> Outcome:
        trace.forced, trace.decided, trace.paths = forced, outer[1].copy(), trace.paths + 1
        trace.chose_none = False
        outcome = _attempt(run, start)
        new = [condition for condition in trace.decided if condition not in forced]
        while new:
            last = new.pop()
            other = below(forced | dict.fromkeys(new, True) | {last: False})
            outcome = _joined_outcomes(Symbol(trace, last), outcome, other)
        return outcome

    trace.paths = 0
    outcome = below(outer[1].copy())
    trace.forced, trace.decided, trace.paths = outer
    return _resume(outcome)  # type: ignore[no-any-return]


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


def _joined_outcomes(condition: Symbol, a: Outcome, b: Outcome) -> Outcome:
    value, failed = _joined(condition, a.value, b.value), where(condition, a.failed, b.failed)
    return Outcome(value, failed, max(a.drawn, b.drawn), a.error and b.error)


def _joined_contents(condition: Symbol, a: Contents, b: Contents, deeply: bool) -> Contents:
    if same(a, b):
        return a
    if a.keys() != b.keys():
        raise _Unlike(a, b)
    return {
        key: _joined(condition, x, b[key]) if deeply or is_number(x) else x for key, x in a.items()
    }


def _joined(condition: Symbol, a: Any, b: Any) -> Any:
    if a is b or b is UNSET:
        return a
    if a is UNSET:
        return b
    if is_number(a) and is_number(b):
        return where(condition, a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape:
        return elementwise(where, condition, a, b)
    if type(a) is type(b) and (parts := parts_of(a)) is not None:
        return from_parts(maker_of(a), _joined_contents(condition, parts, parts_of(b) or {}, True))
    if type(a) is type(b) and isinstance(a, str | bytes) and a == b:
        return a
    raise _Unlike(a, b)
