"""Each function that traced code calls is first adapted to simulated values."""

import builtins
import operator
import random
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MethodType,
    ModuleType,
)
from typing import Any, NoReturn

import numpy as np

from .._base.bytecode import codes_in
from . import linalg, routines, syntax  # noqa: F401  (the first two fill the table of routines)
from .arrays import TracedArray, call_numpy, concrete, elementwise, is_symbolic, owned, unsupported
from .errors import is_library, refusal, refusal_at
from .rewriting import ARITHMETIC_ERRORS
from .sources import remade, rewritten
from .symbols import current, is_number

GENERATORS = np.random.RandomState, np.random.Generator, random.Random


def adapt(function: Any) -> Any:
    module = getattr(function, "__module__", None) or ""
    if isinstance(function, type | BuiltinFunctionType) and function in BUILT_IN:
        return BUILT_IN[function]
    if isinstance(getattr(function, "__self__", None), GENERATORS) or "numpy.random" in module:
        return _refuse_generator
    if type(getattr(function, "__self__", None)) is dict and function.__name__ == "get":
        return partial(syntax.get, function.__self__)
    if isinstance(function, np.vectorize):
        return partial(elementwise, adapt(function.pyfunc))
    if module.startswith("scipy"):
        return partial(_call_scipy, function)
    if isinstance(function, np.ufunc) or module.startswith("numpy"):
        return partial(call_numpy, function) if isinstance(function, Hashable) else function
    if isinstance(function, MethodType):
        return partial(adapt(function.__func__), function.__self__)
    if isinstance(function, partial):
        return partial(adapt(function.func), *function.args, **function.keywords)
    if type(function) is type and not _has_own_new(function):
        return partial(_construct, function)
    function = getattr(function, "py_func", function)  # of Numba's
    if isinstance(function, FunctionType):
        if is_library(function.__code__.co_filename):
            return function
        return rewritten(function, HELPERS) or _with_adapted_names(function)
    own_call = getattr(type(function), "__call__", None)  # noqa: B004
    return partial(adapt(own_call), function) if isinstance(own_call, FunctionType) else function


def attribute(x: Any, name: str) -> Any:
    """A property is a call too."""
    found = getattr(type(x), name, None)
    return adapt(found.fget)(x) if type(found) is property else getattr(x, name)


def operate(name: str, a: Any, b: Any) -> Any:
    """And so is an operator of a user's class."""
    if _is_users(own := getattr(type(a), f"__{name}__", None)):
        result = adapt(own)(a, b)
    elif is_number(a) and _is_users(own := getattr(type(b), f"__r{name}__", None)):
        result = adapt(own)(b, a)
    else:
        result = NotImplemented
    return owned(getattr(operator, f"__{name}__")(a, b) if result is NotImplemented else result)


def _has_own_new(kind: type) -> bool:
    return any("__new__" in vars(base) for base in kind.__mro__[:-1])


def _is_users(method: Any) -> bool:
    return type(method) is FunctionType and not is_library(method.__code__.co_filename)


def _construct(kind: Any, /, *arguments: Any, **options: Any) -> Any:
    if not _is_users(kind.__init__):
        return kind(*arguments, **options)
    made = object.__new__(kind)
    own = getattr(made, "__dict__", {})
    if is_dataclass(kind) and hasattr(kind, "__post_init__"):  # its __init__ has no source
        own["__post_init__"] = adapt(made.__post_init__)
    adapt(kind.__init__)(made, *arguments, **options)
    own.pop("__post_init__", None)
    own.update({name: owned(x) for name, x in own.items() if id(x) not in current().outside})
    return made


def _refuse_generator(*arguments: Any, **options: Any) -> NoReturn:
    raise refusal(
        "random numbers must come from the `rng` that reset, step and observe are given, as in "
        "rng.normal(). Another generator's would be frozen into the compiled code."
    )


def _call_scipy(function: Any, *arguments: Any, **options: Any) -> Any:
    if is_symbolic((*arguments, *options.values())):
        raise unsupported(f"SciPy's {getattr(function, '__name__', type(function).__name__)}")
    return function(*concrete(arguments), **{name: concrete(x) for name, x in options.items()})


def _with_adapted_names(function: FunctionType) -> FunctionType:
    """Without its source, a function can only be given other values for the names that it uses."""
    if ARITHMETIC_ERRORS.intersection((code := function.__code__).co_names):
        raise refusal_at(syntax.NOTHING_TO_CATCH, code.co_filename, code.co_firstlineno)
    names = dict(function.__globals__)
    for name in {name for code in codes_in(function.__code__) for name in code.co_names}:
        if name in names or hasattr(builtins, name):
            names[name] = _stand_in(names[name] if name in names else getattr(builtins, name))
    cells = list(function.__closure__ or ())
    for i, cell in enumerate(cells):
        with suppress(ValueError):  # it is empty
            if (value := _stand_in(cell.cell_contents)) is not cell.cell_contents:
                cells[i] = CellType(value)
    return remade(function, function.__code__, names, cells)


def _stand_in(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _Module(value)
    if isinstance(value, type | BuiltinFunctionType) and value in BUILT_IN:
        return BUILT_IN[value]
    if isinstance(value, type | np.ufunc) or not hasattr(value, "__name__") or not callable(value):
        return value
    return partial(_call_adapted, value)


def _call_adapted(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Integers and truths stay plain, since they may index an array from outside."""
    result = adapt(function)(*arguments, **options)
    if isinstance(result, TracedArray) and not is_symbolic(result):
        return result if (plain := concrete(result)).dtype.kind == "f" else plain
    return result


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self.__module, name))


BUILT_IN: dict[Any, Callable[..., Any]] = syntax.BUILT_IN | {
    map: lambda function, *values: map(adapt(function), *values)
}
HELPERS = ModuleType("helpers")  # of rewritten code; snapshots do not look into a module
vars(HELPERS).update(vars(syntax), adapt=adapt, attribute=attribute, operate=operate, key=np.s_)
