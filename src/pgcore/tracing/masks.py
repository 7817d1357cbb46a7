"""`x[mask]`, where the mask is simulated and so the size is not known."""

import math
from functools import partialmethod
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .arrays import as_array, call_numpy, elementwise, implements, is_symbolic, unsupported
from .errors import refusal
from .functions import where
from .symbols import current, is_truth

# What the entries that are left out may stand as.
NEUTRAL: dict[Any, Any] = {np.sum: 0.0, np.prod: 1.0, np.any: False, np.all: True}
NEUTRAL |= {np.max: -math.inf, np.min: math.inf}
ELEMENTWISE = np.clip, np.where, np.round


def masked_by(array: Any, key: Any) -> tuple[Any, Any] | None:
    """If the key has a mask: the view that the rest of it gives, and the mask with as many axes."""
    parts = list(key) if type(key) is tuple else [key]
    masks = [i for i, x in enumerate(parts) if is_symbolic(x) and _is_mask(x)]
    if not masks:
        return None
    mask, before, after = as_array(parts[masks[0]]), parts[: masks[0]], parts[masks[0] + 1 :]
    if not all(isinstance(x, slice | Integral) for x in before + after):
        raise unsupported("A mask beside anything but slices and integers")
    view = as_array(array)[*before, *[slice(None)] * mask.ndim, *after]
    first = sum(type(x) is slice for x in before)
    if mask.shape != view.shape[first : first + mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit one of {view.shape}.")
    return view, mask.reshape((1,) * first + mask.shape + (1,) * (view.ndim - first - mask.ndim))


def _is_mask(x: Any) -> bool:
    return type(x) is not slice and bool(np.ndim(x)) and all(map(is_truth, as_array(x).flat))


class Selection(NDArrayOperatorsMixin):
    """It serves for `x[mask] = f(y[mask])`, and for sums and the like of all its entries."""

    def __init__(self, values: Any, mask: Any) -> None:
        self.values, self.symbolic_mask = values, mask

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_function(function, *arguments, **options)

    def reduced(self, function: Any, *arguments: Any, **options: Any) -> Any:
        if arguments or options or function not in (*NEUTRAL, np.mean):
            _refuse()
        if function is np.mean:
            return self.sum() / Selection(np.ones(self.values.shape), self.symbolic_mask).sum()
        return function(elementwise(where, self.symbolic_mask, self.values, NEUTRAL[function]))

    sum, mean = partialmethod(reduced, np.sum), partialmethod(reduced, np.mean)
    max, min = partialmethod(reduced, np.max), partialmethod(reduced, np.min)
    any, all = partialmethod(reduced, np.any), partialmethod(reduced, np.all)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse()

    def __len__(self) -> int:
        _refuse()

    def __iter__(self) -> NoReturn:
        _refuse()


def _refuse() -> NoReturn:
    raise refusal("the size of x[mask] depends on simulated values. Write np.where(mask, x, 0).")


@implements("masked")
def call_ufunc(ufunc: np.ufunc, method: str, *inputs: Any) -> Selection:
    if method != "__call__" or ufunc is np.matmul:
        _refuse()
    return _on_whole_arrays(ufunc, inputs)


@implements("masked function")
def call_function(function: Any, *arguments: Any, **options: Any) -> Any:
    if function in ELEMENTWISE and not options:
        return _on_whole_arrays(function, arguments)
    if not isinstance(arguments[0], Selection):
        _refuse()
    return arguments[0].reduced(function, *arguments[1:], **options)


def _on_whole_arrays(function: Any, arguments: tuple[Any, ...]) -> Selection:
    mask = next(x for x in arguments if isinstance(x, Selection)).symbolic_mask
    return Selection(call_numpy(function, *(under(mask, x) for x in arguments)), mask)


def under(mask: Any, value: Any) -> Any:
    """The whole array behind a selection by the same mask, or a value that suits any selection."""
    if isinstance(value, Selection):
        if _nodes(mask) == _nodes(value.symbolic_mask):
            return value.values
    elif all(size == 1 for size in mask.shape[mask.ndim - np.ndim(value) :]):
        return value
    raise refusal("x[mask] goes only with a number, or with y[mask]. Write np.where(mask, a, b).")


def _nodes(mask: Any) -> tuple[Any, ...]:
    return mask.shape, [current().index(x) for x in mask.flat]
