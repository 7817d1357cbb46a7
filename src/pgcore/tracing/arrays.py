"""Arrays that may hold symbols, and how NumPy's functions reach the traced versions of them."""

from collections.abc import Callable
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from . import functions
from .aliases import writing
from .errors import TraceError, refusal
from .symbols import ON_NUMBERS, PROTOCOLS, Symbol, current, is_truth, real, truth

MOST_OWNED = 2**14  # numbers in an array that symbols may be assigned to; a larger one is a table
# These only move entries about. Some give views or write in place, so they never work on copies.
MOVERS: set[Any] = {np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.squeeze}
MOVERS |= {np.flip, np.split, np.hsplit, np.vsplit, np.array_split, np.atleast_1d, np.atleast_2d}
MOVERS |= {np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.block}
MOVERS |= {np.fill_diagonal, np.copyto, np.expand_dims, np.shape, np.ndim, np.size}
# These choose the kind of their array, and the next take it from their argument.
MAKERS = np.array, np.zeros, np.ones, np.empty, np.full, np.arange
LIKE = np.asarray, np.asanyarray, np.zeros_like, np.ones_like, np.empty_like, np.full_like

ROUTINES: dict[Any, Callable[..., Any]] = {}  # routines, linalg, indexing and masks fill this


def implements(*names: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        ROUTINES.update(dict.fromkeys(names, function))
        return function

    return register


def _method(function: Any) -> Callable[..., Any]:
    return lambda *arguments, **options: call_numpy(function, *arguments, **options)


class TracedArray(np.ndarray[Any, Any]):
    """Its entries are objects: symbols, or NumPy's own numbers."""

    whole: Any = False  # whether it is an array of integers, which cuts off what is assigned

    def __array_finalize__(self, source: Any) -> None:
        self.whole = getattr(source, "whole", False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_numpy(function, *arguments, **options)

    def __getitem__(self, key: Any) -> Any:
        if is_symbolic(key):
            return ROUTINES["getitem"](self, key)
        return super().__getitem__(concrete(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if is_symbolic(key):
            ROUTINES["setitem"](self, key, value)
            return
        with writing(self):
            super().__setitem__(concrete(key), elementwise(self._converted, self[key], value))

    def _converted(self, old: Any, new: Any) -> Any:
        if is_truth(old):
            return truth(new)
        if type(new) is Symbol and new.choices:
            return new
        if type(new) is not Symbol and type(self.whole) is not Symbol:
            stays_whole = isinstance(old, Integral) and isinstance(new, Integral)
            return np.int64(new) if self.whole or stays_whole else real(new)
        return functions.where(self.whole, np.trunc(real(new)), real(new))

    def fill(self, value: Any) -> None:
        self[...] = value

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        return cast(self, dtype)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return call_numpy(np.clip, self, min, max, out=out)

    def sort(self, axis: Any = -1, *arguments: Any, **options: Any) -> None:
        self[...] = np.sort(self, axis)

    dot, round, var, std = map(_method, (np.dot, np.round, np.var, np.std))
    argmax, argmin, argsort = map(_method, (np.argmax, np.argmin, np.argsort))


def as_array(x: Any) -> Any:
    """A `TracedArray`, which shares the memory of an array of objects."""
    if isinstance(x, TracedArray):
        return x
    array = np.asarray(x)
    if array.dtype != object:
        array = np.fromiter(array.flat, object, array.size).reshape(array.shape)
    return array.view(TracedArray)


def unwrapped(x: Any) -> Any:
    """An array without axes as its number."""
    return x.item() if isinstance(x, np.ndarray) and x.dtype == object and not x.ndim else x


def owned(x: Any, kinds: str = "fiubO") -> Any:
    """An array that the function has made, ready for symbols. Anything else stays as it is."""
    if not isinstance(x, np.ndarray) or x.dtype.kind not in kinds:
        return x
    return unwrapped(as_array(x)) if x.size <= MOST_OWNED or x.dtype == object else x


def is_symbolic(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype == object and Symbol in map(type, x.flat)
    if isinstance(x, list | tuple):
        return any(map(is_symbolic, x))
    if type(x) is slice:
        return is_symbolic((x.start, x.stop))
    return type(x) is Symbol or hasattr(x, "symbolic_mask")


def concrete(x: Any) -> Any:
    """Without symbols in it, as the user's function would have it in Python."""
    if isinstance(x, TracedArray):
        return np.array(x.tolist()).reshape(x.shape)
    return type(x)(map(concrete, x)) if type(x) in (list, tuple) else x


def elementwise(function: Callable[..., Any], *arrays: Any) -> Any:
    plain = (as_array(x).view(np.ndarray) for x in arrays)
    return owned(np.frompyfunc(function, len(arrays), 1)(*plain))


def cast(x: Any, dtype: Any) -> Any:
    """Everything is computed in float64, so a cast to float32 changes nothing."""
    kind = np.dtype(dtype).kind
    current().met_float32 |= kind == "f" and np.dtype(dtype) != np.float64

    def convert(x: Any) -> Any:
        if type(x) is not Symbol:
            return np.dtype(np.float64 if kind == "f" else dtype).type(x)
        if kind in "iu":
            return _to_integer(x, np.iinfo(dtype))
        return truth(x) if kind == "b" else real(x)

    if kind not in "fiubO":
        raise refusal(f"simulated values are real numbers, and cannot be {np.dtype(dtype)}.")
    return as_array(x).copy() if kind == "O" else _marked(elementwise(convert, x), np.dtype(dtype))


def _to_integer(x: Symbol, limits: Any) -> Any:
    """A narrow one wraps around, as an encoder's count does."""
    whole = x if x.choices else np.trunc(x)
    return whole if limits.bits >= 32 else (whole - limits.min) % 2**limits.bits + limits.min


def _marked(x: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(x, TracedArray):
        x.whole = dtype.kind in "iu"
    return x


def call_ufunc(ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    if any(hasattr(x, "symbolic_mask") for x in inputs):
        return ROUTINES["masked"](ufunc, method, *inputs)
    (out,), dtype = out if type(out) is tuple else (out,), options.pop("dtype", None)
    taken = options.pop("where", True)
    if method == "at" or (method != "__call__" and taken is not True):
        raise unsupported(f"np.{ufunc.__name__}.{method} in this form")
    if not is_symbolic(inputs):
        result = owned(getattr(ufunc, method)(*concrete(inputs), **options))
    elif ufunc in ROUTINES:
        result = ROUTINES[ufunc](*inputs)
    elif ufunc not in ON_NUMBERS:
        raise unsupported(ufunc.__name__)
    elif method == "__call__":
        result = elementwise(_on_numbers(ufunc), *inputs)
    else:
        result = _reduction(ufunc, method, inputs, options)
    result = result if dtype is None else cast(result, dtype)
    if out is None:
        return result
    return _written(out, elementwise(functions.where, taken, result, out))


@cache
def _on_numbers(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *x: ON_NUMBERS[ufunc](*x) if Symbol in map(type, x) else ufunc(*x)


def _reduction(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: Any) -> Any:
    entry = truth if ufunc.__name__.startswith(("logical", "bitwise")) else real
    arrays = (as_array(elementwise(entry, x)).view(np.ndarray) for x in inputs)
    on_objects = np.frompyfunc(_on_numbers(ufunc), 2, 1, identity=ufunc.identity)
    return owned(getattr(on_objects, method)(*arrays, **options))


def _written(out: Any, result: Any) -> Any:
    if not isinstance(out, TracedArray) and isinstance(out, np.ndarray) and out.dtype != object:
        raise refusal(
            "a simulated value cannot be written into an array from outside the function. "
            "Write x = x + y for x += y, or make the array here with np.zeros."
        )
    out[...] = result
    return out


def call_numpy(function: Any, *arguments: Any, **options: Any) -> Any:
    """Any of NumPy's functions. Without symbols it is NumPy's own, so that all of them work."""
    if isinstance(function, np.ufunc):
        inputs, out = arguments[: function.nin], arguments[function.nin :]
        return call_ufunc(function, "__call__", *inputs, **({"out": out} if out else {}), **options)
    if any(hasattr(x, "symbolic_mask") for x in arguments):
        return ROUTINES["masked function"](function, *arguments, **options)
    if (out := options.pop("out", None)) is not None:
        return _written(out, call_numpy(function, *arguments, **options))
    if function in LIKE and isinstance(arguments[0], TracedArray):  # its own kind counts
        return ROUTINES[function](*arguments, **options)
    if function in MOVERS:
        dtype = options.pop("dtype", None)
        moved = _numpy_own(function, arguments, options)
        return moved if dtype is None else cast(moved, dtype)
    if not is_symbolic((*arguments, *options.values())):
        options = {name: concrete(x) for name, x in options.items()}
        made = function(*concrete(arguments), **options)
        return _marked(owned(made), made.dtype) if function in MAKERS + LIKE else owned(made)
    if function in ROUTINES:
        return owned(ROUTINES[function](*arguments, **options))
    try:
        arrays = tuple(
            as_array(x) if is_symbolic(x) and not _holds_arrays(x) else x for x in arguments
        )
        return _numpy_own(function, arrays, options)
    except TraceError:
        raise
    except (TypeError, AttributeError) as error:
        raise unsupported(f"{function.__module__}.{function.__name__}") from error


def _holds_arrays(x: Any) -> bool:
    return isinstance(x, list | tuple) and any(isinstance(part, np.ndarray) for part in x)


def _numpy_own(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Much of NumPy is written with ufuncs and indexing, and so works on any objects."""
    return unmixed(owned(getattr(function, "_implementation", function)(*arguments, **options)))


def unmixed(x: Any) -> Any:
    """Truths among other numbers become reals, as they do in an array of NumPy's."""
    if isinstance(x, TracedArray) and len(set(map(is_truth, x.flat))) > 1:
        return elementwise(real, x)
    return x


def unsupported(name: str) -> TraceError:
    return refusal(
        f"{name} cannot be compiled for simulated values. Write it out with arithmetic and "
        "NumPy's elementary functions."
    )


PROTOCOLS.update(ufunc=call_ufunc, function=call_numpy, array=as_array)
