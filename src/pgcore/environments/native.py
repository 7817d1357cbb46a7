"""Environments that are written in C, Cython or Numba."""

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._kernels.layouts import Constants
from .._kernels.tables import EnvironmentTable, address_in, read_environment
from .base import T
from .external import Declared
from .native_guards import MARGIN, MOST_STEPS, Trial, catching
from .turns import turn_on

ENDED_UNDECLARED, GUARD = 1000, 4  # as in the kernel

# The arguments of pgcore.h's functions, by `block`: * is a pointer to doubles and n a ptrdiff_t.
RESET_ARGUMENTS = {False: "***", True: "*nn**"}
STEP_ARGUMENTS = {False: "*n****", True: "*nnn*****"}


def _signature(arguments: str) -> str:
    return f"intc({', '.join('CPointer(float64)' if a == '*' else 'intp' for a in arguments)})"


class Compiled(Declared):
    """Its functions are the user's, and cannot pass on what they raise."""

    def watched(self, work: Callable[[], T], cancel: Callable[[], None]) -> Callable[[], T]:
        return partial(_raising, work, cancel)


def _raising(work: Callable[[], T], cancel: Callable[[], None]) -> T:
    errors: list[BaseException] = []

    def report(error: BaseException) -> None:
        errors[1:] = [error]  # the first stays
        cancel()

    result = catching(report, work)
    if errors:
        errors[0].add_note("The environment's compiled step or reset raised this.")
        raise errors[0]
    return result


class NativeEnvironment(Compiled):
    """An environment from compiled functions, which run in the rollout loop without the GIL.

    `step` and `reset` are Numba cfuncs, ctypes functions or capsules, with the signatures of
    pgcore.h: for one rollout, or with `block=True` for many. Several threads call them at once.
    Each call gets `constants`, and as many fresh uniform and then normal numbers as
    `reset_random` or `step_random` ask for. `terminates` says whether `step` may end an episode.
    """

    RESET = _signature(RESET_ARGUMENTS[False])
    STEP = _signature(STEP_ARGUMENTS[False])
    RESET_BLOCK = _signature(RESET_ARGUMENTS[True])
    STEP_BLOCK = _signature(STEP_ARGUMENTS[True])

    kernel = "native"

    def __init__(
        self,
        step: Any,
        reset: Any = None,
        *,
        states: int,
        observed: int | None = None,
        actions: int | None = None,
        choices: int | None = None,
        constants: ArrayLike = (),
        reset_random: tuple[int, int] = (0, 0),
        step_random: tuple[int, int] = (0, 0),
        terminates: bool = True,
        block: bool = False,
        dt: float | None = None,
    ) -> None:
        self._declare(states, observed, actions, choices, dt)
        self.step, self.reset, self.block = step, reset, check.flag("block", block)
        self._own = check.real_array("constants", constants).copy()
        self._randoms = [
            *_counts("reset_random", reset_random),
            *_counts("step_random", step_random),
        ]
        scratch = self.states + self.actions + 2 * sum(self._randoms) + GUARD
        self._tried_steps = 0
        vars(self).update(
            stochastic=any(self._randoms),
            terminates=check.flag("terminates", terminates),
            scratch=scratch,
        )
        self.kernel_constants()

    @staticmethod
    def from_table(table: Any, *, dt: float | None = None) -> "NativeTable":
        """From a `pg_environment`: a capsule, a ctypes pointer or a ctypes view of the symbol."""
        return NativeTable(table, dt)

    def kernel_constants(self) -> Constants:
        reset = (
            0 if self.reset is None else _function("reset", self.reset, RESET_ARGUMENTS[self.block])
        )
        step = _function("step", self.step, STEP_ARGUMENTS[self.block])
        sizes = [self.block, self.terminates, self.states, self.actions, *self._randoms]
        return [reset, step, *sizes, self._own, np.full(MARGIN, np.nan)]

    def settings(self) -> dict[str, Any]:
        randoms = {"reset_random": self._randoms[:2], "step_random": self._randoms[2:]}
        return super().settings() | randoms | {"constants": self._own}

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        if (steps := min(horizon, MOST_STEPS)) > self._tried_steps:
            self._trial(steps).check()
            self._tried_steps = steps
        return super().exclusive(horizon)

    def _trial(self, steps: int) -> Trial:
        rng, (reset, step, *_) = np.random.default_rng(0), self.kernel_constants()
        actions = rng.integers(self.choices, size=(steps, 1)) if self.choices else None

        def random(steps: int, uniforms: int, normals: int) -> Any:
            return np.hstack([rng.random((steps, uniforms)), rng.normal(size=(steps, normals))])

        return Trial(
            int(reset), int(step), self.block, self._own.ravel(), self.states,
            0.1 * random(steps, 0, self.actions) if actions is None else actions.astype(float),
            random(1, *self._randoms[:2])[0], random(steps, *self._randoms[2:]),
        )  # fmt: skip

    def failure(self, status: int, rollout: int, step: int) -> BaseException:
        if status == ENDED_UNDECLARED:
            return ValueError(f"step ended an episode at step {step}, but terminates is False.")
        return super().failure(status, rollout, step)


class NativeTable(Compiled):
    """An environment from a `pg_environment` table."""

    def __init__(self, table: Any, dt: float | None) -> None:
        self.source = table
        fields = read_environment(_address("table", table))
        actions = None if fields["choices"] else fields["actions"]
        self._declare(fields["states"], fields["observed"], actions, fields["choices"], dt)
        for name in "capacity", "scratch":
            vars(self)[name] = check.integer(name, fields[name], 0, check.MAX_WIDTH)
        vars(self).update(stochastic=fields["stochastic"], terminates=fields["terminates"])
        self._turn = turn_on(_address("table", table))

    def kernel_constants(self) -> Constants:
        return []

    def table(self) -> EnvironmentTable:
        return EnvironmentTable(self, _address("table", self.source), b"")

    def exclusive(self, horizon: int) -> AbstractContextManager[object]:
        return self._turn.to_step() if self.capacity else super().exclusive(horizon)


def _counts(name: str, counts: Any) -> list[int]:
    if not isinstance(counts, tuple | list) or len(counts) != 2:
        raise TypeError(f"{name} must be (uniforms, normals), got {counts!r}.")
    return [check.integer(name, count, 0, check.MAX_WIDTH) for count in counts]


def _function(name: str, function: Any, arguments: str) -> int:
    function = getattr(function, "ctypes", function)
    allowed = {"*": (ctypes.POINTER(ctypes.c_double), ctypes.c_void_p), "n": (ctypes.c_ssize_t,)}
    types = getattr(function, "argtypes", None)
    if types is not None and (
        function.restype is not ctypes.c_int
        or len(types) != len(arguments)
        or any(own not in allowed[kind] for own, kind in zip(types, arguments, strict=True))
    ):
        raise TypeError(
            f"{name} must take {len(arguments)} arguments, with the types in pgcore.h; "
            "check block= and the signature."
        )
    if not (type(function).__name__ == "PyCapsule" or hasattr(function, "restype")):
        raise TypeError(
            f"{name} must be a cfunc, a ctypes function or a capsule, got {function!r}."
        )
    return _address(name, function)


def _address(name: str, thing: Any) -> int:
    """A bare integer is refused, since a wrong one would crash the interpreter."""
    if type(thing).__name__ == "PyCapsule":
        return address_in(thing)
    if isinstance(thing, ctypes._Pointer | ctypes.c_void_p) or hasattr(thing, "restype"):
        address = ctypes.cast(thing, ctypes.c_void_p).value
    elif isinstance(thing, ctypes.Structure | ctypes.c_int):
        address = ctypes.addressof(thing)
    else:
        raise TypeError(f"{name} must be a capsule or a ctypes object, got {thing!r}.")
    if not address:
        raise ValueError(f"{name} must not be NULL.")
    return address
