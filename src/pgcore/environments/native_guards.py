"""Catch what compiled functions cannot report: an exception, or an index past a declared size."""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._base.checks import Array

T = TypeVar("T")

MARGIN = 64  # numbers after each buffer
STRIDE = 16
MOST_STEPS = 100
# What the margins hold in turn. The first comes twice, to tell a function with noise of its own.
# None is a wild index, and some are on either side of any probability.
FILLS = (0.0, 0.0, 1.0, 0.5, -1.0)
ADVICE = {
    "constants": "give them all as constants=",
    "random": "declare them all with reset_random= and step_random=",
    "state": "raise states=",
    "action": "raise actions=",
}


class _Catcher(threading.local):
    report: Callable[[BaseException], None] | None = None


_catcher, _lock = _Catcher(), threading.Lock()
_catching = 0
_usual_hook = sys.unraisablehook


def _hook(unraisable: Any) -> None:
    if _catcher.report is None:
        _usual_hook(unraisable)
    else:
        _catcher.report(unraisable.exc_value)


def catching(report: Callable[[BaseException], None], work: Callable[[], T]) -> T:
    """Call `work`, and report what this thread's Numba, ctypes or Cython callbacks raise.

    They cannot pass it to their caller, so they hand it to `sys.unraisablehook` and return 0.
    """
    global _catching, _usual_hook
    with _lock:
        if sys.unraisablehook is not _hook:
            _usual_hook, sys.unraisablehook = sys.unraisablehook, _hook
        _catching += 1
    outer, _catcher.report = _catcher.report, report
    try:
        return work()
    finally:
        _catcher.report = outer
        with _lock:
            _catching -= 1
            if not _catching and sys.unraisablehook is _hook:
                sys.unraisablehook = _usual_hook


class Trial(NamedTuple):
    """One episode of a user's functions, on buffers with margins."""

    reset: int  # its address, or 0
    step: int
    block: bool
    constants: Array
    states: int
    actions: Array  # (steps, width)
    reset_random: Array
    step_random: Array  # (steps, count)

    def check(self) -> None:
        """Raise ValueError if the episode depends on what lies past the end of a buffer."""
        catching(lambda _: None, self._compare)  # the simulation that follows will report it

    def _compare(self) -> None:
        plain, again = (self._run(dict.fromkeys(ADVICE, fill)) for fill in FILLS[:2])
        for name, advice in ADVICE.items() if plain == again else ():
            fills = (dict.fromkeys(ADVICE, FILLS[0]) | {name: fill} for fill in FILLS[2:])
            if any(self._run(fill) != plain for fill in fills):
                raise ValueError(f"step or reset reads past the end of {name}; {advice}.")

    def _run(self, fills: dict[str, float]) -> bytes:
        pitch = STRIDE if self.block else 1

        def buffer(name: str, numbers: Array, pitch: int = pitch) -> Array:
            return np.append(numbers, np.full(MARGIN, fills[name])).repeat(pitch)

        constants = buffer("constants", self.constants, 1)
        state, (reward, ended) = buffer("state", np.zeros(self.states)), np.zeros((2, STRIDE))
        sizes, seen = ((1, STRIDE) if self.block else ()), []
        random = buffer("random", self.reset_random)
        over = self.reset and _call(self.reset, constants, *sizes, state, random)
        for t, (action, random) in enumerate(zip(self.actions, self.step_random, strict=True)):
            if over:
                break
            inputs = state, buffer("action", action), buffer("random", random)
            outputs = (reward, ended) if self.block else (reward,)
            over = _call(self.step, constants, t, *sizes, *inputs, *outputs) or ended[0]
            seen += [state[: self.states * pitch : pitch].tobytes(), reward[0].tobytes()]
        return b"".join(seen)


def _call(address: int, *arguments: Array | int) -> int:
    kinds = (ctypes.c_ssize_t if isinstance(x, int) else ctypes.c_void_p for x in arguments)
    function = ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(address)
    return int(function(*(x if isinstance(x, int) else x.ctypes.data for x in arguments)))
