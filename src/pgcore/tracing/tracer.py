"""Trace a user's functions, check the result against them, and notice when it goes out of date."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

import numpy as np

from .._base.checks import Array
from .branches import explore
from .errors import TraceError, refusal_among
from .functions import where
from .graph import Formula, Place
from .program import Program, compiled
from .symbols import Trace, current, real
from .watch import Watch

Run: TypeAlias = Callable[[Trace], list[Any]]
Summary: TypeAlias = tuple[Formula, list[bool]]  # and the kinds of its random numbers

# Saved runs name a digest by this. Change it when the same function would give other nodes.
DIGEST = "formula-1"
MOST_PROBES, FEWEST_PROBES, PROBED_WORK = 12, 3, 200_000
# Of an output's size: the difference that is allowed, and a change that stands for rounding.
TOLERANCE, ROUNDING = 1e-9, 1e-13
FLOAT32_TOLERANCE, FLOAT32_ROUNDING = 1e-4, 1e-6


class Tracer:
    """For the `functions` of an `owner`. `remedy` says how to run what cannot be compiled."""

    def __init__(self, owner: str, remedy: str, functions: list[Any]) -> None:
        self._owner, self._remedy, self._functions = owner, remedy, functions
        self._watch = Watch(functions)
        self._traced: list[tuple[Run, bool, Summary]] = []
        self._met_float32 = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the formulas alone, where nothing can change them."""
        self.require_unchanged()
        return Tracer, (self._owner, self._remedy, [])

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @contextmanager
    def calling(self) -> Iterator[None]:
        """Held while the functions run, which must keep nothing."""
        try:
            try:
                with np.errstate(all="ignore"):
                    yield
            finally:
                self._watch.refuse_changes()
        except TraceError as error:
            error.args = (f"{error}\nTo run it in Python as it is, {self._remedy}.",)
            raise

    def trace(
        self, run: Run, in_python: Callable[[], object], unrolls: bool = False
    ) -> tuple[Trace, list[Any]]:
        """`run` calls the functions on inputs of the trace, and `in_python` on plain numbers."""
        self.require_unchanged()
        with self.calling():
            try:
                trace, results = self._twice(run, unrolls)
            except Exception as error:
                failure = error
            else:
                self._traced.append((run, unrolls, _summary(trace, results)))
                self._met_float32 |= trace.met_float32
                return trace, results
            if not isinstance(failure := _underlying(failure), TraceError):
                in_python()  # if that fails too, its error is the one to show
                frames = reversed(list(traceback.walk_tb(failure.__traceback__)))
                problem = f"this cannot be compiled ({type(failure).__name__}: {failure})"
                raise refusal_among(problem, frames) from failure
            raise failure.with_traceback(None) from None

    def _twice(self, run: Run, unrolls: bool) -> tuple[Trace, list[Any]]:
        trace = Trace(unrolls, outside=set(self._watch.reached))
        with trace.active():
            results = run(trace)
            if trace.swallowed:
                raise trace.swallowed
            self._watch.refuse_changes()
            trace.sealed, trace.recorded = True, 0
            if list(map(trace.index, run(trace))) != list(map(trace.index, results)):
                raise TraceError("the function gives another result on its second call.")
            trace.sealed, trace.recorded = False, 0
        return trace, results

    def require_unchanged(self) -> None:
        """Raise ValueError if something that the functions read has changed what they compute."""
        if not (changed := self._watch.changed()):
            return
        now = Tracer(self._owner, self._remedy, self._functions)
        if not all(now.gives(*traced) for traced in self._traced):
            names = ", ".join(f"`{name}`" for name in dict.fromkeys(changed) if name)
            raise ValueError(
                f"{names or 'a value'} changed after the {self._owner} was compiled, which fixed "
                f"what its functions read. Make a new {self._owner}, or put the old value back."
            )
        self._watch = Watch(self._functions)

    def gives(self, run: Run, unrolls: bool, summary: Summary) -> bool:
        try:
            with self.calling():
                return _summary(*self._twice(run, unrolls)) == summary
        except Exception:  # it could be traced before, so this is a change too
            return False

    def check(
        self,
        name: str,
        inputs: Array,
        in_python: Callable[[Array], list[Any]],
        in_lanes: Callable[[Array], Array],
        outputs: list[str],
    ) -> None:
        """Raise TraceError unless the compiled function gives what Python does, for each row."""
        if not len(inputs):
            return
        found = in_lanes(inputs)
        expected = found.copy()
        with self.calling():
            for row, out in zip(inputs, expected, strict=True):
                try:
                    out[:] = in_python(row)
                except ArithmeticError:  # of a Python float, where NumPy's gives infinity
                    pass
                except Exception:
                    if np.isfinite(out).all():  # or else the compiled code has failed too
                        raise
            agree = abs(found - expected) <= self._allowance(inputs, found, in_lanes)
            agree |= (found == expected) | (np.isnan(found) & np.isnan(expected))
            if not agree.all():
                i, j = np.argwhere(~agree)[0]
                raise TraceError(
                    f"compiled, {name} gives {found[i, j]} for {outputs[j]}, but in Python it "
                    f"gives {expected[i, j]}. Look for a test of a value's type, or for arithmetic "
                    "that relies on a type of integer."
                )

    def _allowance(self, inputs: Array, found: Array, in_lanes: Callable[[Array], Array]) -> Array:
        """It is wide where rounding would move a result far, as at a jump."""
        tolerance, rounding = TOLERANCE, ROUNDING
        if self._met_float32:
            tolerance, rounding = FLOAT32_TOLERANCE, FLOAT32_ROUNDING
        nudges = np.random.default_rng(0).normal(1, rounding, (4, *inputs.shape))
        nudged = np.where(inputs % 1 == 0, inputs, inputs * nudges)
        moves = abs(in_lanes(np.concatenate(nudged)).reshape(-1, *found.shape) - found)
        sizes = np.where(np.isfinite(found), abs(found), 0)
        floor = rounding / 100 * max(sizes.max(initial=0), abs(inputs).max(initial=0))
        sensitivity = np.nan_to_num(moves).max(axis=0)
        return np.asarray(tolerance * sizes.max(axis=0) + floor + 10 * sensitivity)


def on_every_path(run: Callable[[], list[Any]]) -> list[Any]:
    """Its numbers, which are NaN where it raises an error."""
    trace = current()
    trace.failed, trace.drawn = False, 0
    numbers = explore(run)
    return [where(trace.failed, np.nan, x) for x in numbers]


def to_program(
    trace: Trace, buffers: dict[int, list[Any]], stored: dict[int, Place] | None = None
) -> Program:
    """That writes these numbers to the first rows of these buffers."""
    with trace.active():
        outputs = {
            (buffer, row): trace.index(real(x))
            for buffer, rows in buffers.items()
            for row, x in enumerate(rows)
        }
    return compiled(trace.graph.formula(outputs, stored))


def probes_for(program: Program) -> int:
    """How many inputs to check it on, since Python is slow."""
    return min(MOST_PROBES, max(FEWEST_PROBES, PROBED_WORK // (1 + program.operations)))


def _summary(trace: Trace, results: list[Any]) -> Summary:
    outputs = {(0, row): trace.index(x) for row, x in enumerate(results)}
    return trace.graph.formula(outputs), trace.normals.copy()


def _underlying(error: Exception) -> Exception:
    """NumPy puts an error of its own in place of one from `float`."""
    return error.__cause__ if isinstance(error.__cause__, TraceError) else error
