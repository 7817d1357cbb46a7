"""Numbers that record what is done with them. They behave as NumPy's float64 and bool do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from .._base.checks import MAX_OPERATIONS
from .errors import as_pythons_own, refusal
from .graph import TOO_LARGE, Graph

MOST_RECORDED = 12 * MAX_OPERATIONS  # counting repeats, which add nothing to the graph
KEPT = "a value is kept between calls. Put it in the state or the memory."
TOO_MANY_PATHS = (
    "too many paths depend on simulated values. Write np.where, np.minimum or np.maximum in place "
    "of `if`, `min` or `max`, and a `for` of fixed length in place of a `while`. Both sides of an "
    "`if` should give numbers of one shape, and not None, text or lists of two lengths."
)
NOT_A_FLOAT = (
    "a simulated value cannot become a Python number here. Write np.sin for math.sin and so on "
    "(`import numpy as math` does for most), and make any array within the function before "
    "assigning to it."
)
NOT_AN_INTEGER = (
    "a simulated value cannot be a count, a length or a key. Index an array, or write "
    "`for i in range(most):` with `if i >= count: break` inside."
)
MOST_PATHS, MOST_DECISIONS = 256, 64  # and of the latter, on one path

# functions.py fills these with each ufunc's action on single numbers, and arrays.py with the way in
# for NumPy's protocols.
ON_NUMBERS: dict[np.ufunc, Callable[..., Any]] = {}
PROTOCOLS: dict[str, Callable[..., Any]] = {}


@dataclass
class Trace:
    """A graph, and where the user's function stands while it adds to that."""

    unrolls: bool = False  # whether `repeat` is a plain loop, so that it has derivatives
    graph: Graph = field(default_factory=Graph)
    outside: set[int] = field(default_factory=set)  # the ids of what the function must not change
    depth: int = 0  # of `repeat`
    recorded: int = 0
    sealed: bool = False  # on a second call, which must do just what the first did
    met_float32: bool = False

    # The present path. See branches.py.
    forced: dict[int, bool] = field(default_factory=dict)  # its conditions
    decided: dict[int, bool] = field(default_factory=dict)  # and those met so far
    paths: int = 0  # that are known so far
    chose_none: bool = False  # whether it has taken None in place of a value
    failed: Any = False  # where it has raised an error so far
    catching: int = 0  # how many `try` blocks it is in
    swallowed: Exception | None = None  # a refusal that one of those may have caught

    # Its random numbers.
    normals: list[bool] = field(default_factory=list)  # for each one, or else it is uniform
    drawn: int = 0  # how many of those it has passed
    first_draw: Any = 0.0  # the row where they begin, which moves on in a loop

    # Copies that are originals in Python. See aliases.py and joins.py.
    links: dict[int, list[Any]] = field(default_factory=dict)  # by the id of an array's memory
    stale: set[int] = field(default_factory=set)
    shared: list[Any] = field(default_factory=list)  # each a node, a container and its parts
    unjoinable: set[int] = field(default_factory=set)  # the nodes that must choose a path instead

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            with np.errstate(all="ignore"):  # a branch that is not taken may divide by zero
                yield
        finally:
            _active.reset(token)

    def inputs(self, buffer: int, count: int) -> list[Any]:
        return [self.symbol(self.graph.add("input", (), (buffer, row))) for row in range(count)]

    def reserve(self, normals: list[bool]) -> Any:
        """The first row for random numbers of these kinds. Exclusive branches may share rows."""
        start = self.drawn
        while (there := self.normals[start : start + len(normals)]) != normals[: len(there)]:
            start += 1
        self.normals += normals[len(there) :]
        self.drawn = start + len(normals)
        return self.first_draw + start

    def symbol(self, index: int) -> Any:
        """A constant is a plain number."""
        value = self.graph.value(index)
        return Symbol(self, index) if value is None else np.array(value)[()]

    def index(self, x: Any) -> int:
        if type(x) is not Symbol:
            return self.graph.constant(x)
        if x.trace is not self:
            raise refusal(KEPT)
        return x.index


_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


def is_tracing() -> bool:
    return _active.get() is not None


def current() -> Trace:
    if (trace := _active.get()) is None:
        raise refusal(KEPT)
    return trace


def record(operation: str, *arguments: Any, detail: Any = None) -> Any:
    trace = current()
    trace.recorded += 1
    if trace.recorded > MOST_RECORDED:
        raise refusal(TOO_MANY_PATHS if trace.forced else TOO_LARGE)
    size = len(trace.graph.nodes)
    index = trace.graph.add(operation, tuple(map(trace.index, arguments)), detail)
    if trace.sealed and index >= size:
        raise refusal(f"the function does something else on its second call, so {KEPT}")
    return trace.symbol(index)


def is_number(x: Any) -> bool:
    return type(x) is Symbol or isinstance(x, float | int | np.bool_ | Real)


def is_truth(x: Any) -> bool:
    if type(x) is Symbol:
        return x.trace.graph.nodes[x.index].truth
    return isinstance(x, bool | np.bool_)


def real(x: Any) -> Any:
    """A truth counts as 0 or 1."""
    if type(x) is Symbol:
        return record("select", x, 1.0, 0.0) if is_truth(x) else x
    if not is_number(x):
        raise refusal(f"a real number is needed here, not {x!r}.")
    if type(x) is np.float32:
        current().met_float32 = True
    return np.float64(x)


def truth(x: Any) -> Any:
    if type(x) is not Symbol:
        return bool(x)
    return x if is_truth(x) else record("not_equal", x, 0.0)


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        operands = operands[::-1] if reflected else operands
        if all(map(is_number, operands)):
            return ON_NUMBERS[ufunc](*operands)
        if any(isinstance(x, np.ndarray | list | tuple) for x in operands):
            return PROTOCOLS["ufunc"](ufunc, "__call__", *operands)
        return NotImplemented

    return operate


def _both_ways(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


class Symbol:
    """A simulated value."""

    __slots__ = "choices", "index", "trace"

    def __init__(self, trace: Trace, index: int) -> None:
        self.trace, self.index = trace, index
        self.choices = 0  # n, if it is known to be one of 0, …, n − 1

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lt__, __gt__ = _both_ways(np.less)
    __le__, __ge__ = _both_ways(np.less_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __floor__, __ceil__, __trunc__ = map(_operator, (np.floor, np.ceil, np.trunc))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __round__(self, decimals: int | None = None) -> Any:
        return np.round(self, decimals or 0)

    def __bool__(self) -> bool:
        """True at first. branches.py then runs the function again for the other answer."""
        trace = current()
        condition = trace.index(truth(self))
        new = condition not in trace.decided and condition not in trace.forced
        if new and (trace.paths > MOST_PATHS or len(trace.decided) >= MOST_DECISIONS):
            raise refusal(TOO_MANY_PATHS)
        return trace.decided.setdefault(condition, trace.forced.get(condition, True))

    def __index__(self) -> int:
        if is_truth(self):
            return int(bool(self))
        if not self.choices:
            raise refusal(NOT_AN_INTEGER)
        for choice in range(self.choices):
            if self == choice:
                return choice
        raise as_pythons_own(IndexError("no lane takes this path"))

    def __hash__(self) -> int:
        return self.__index__()

    def __float__(self) -> NoReturn:
        raise refusal(NOT_A_FLOAT)

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "<a simulated value>"

    def __copy__(self) -> "Symbol":
        return self

    def __deepcopy__(self, memo: Any) -> "Symbol":
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return PROTOCOLS["ufunc"](ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return PROTOCOLS["function"](function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, NumPy calls a method with the name of its ufunc."""
        if isinstance(ufunc := vars(np).get(name), np.ufunc):
            return lambda *others: ufunc(self, *others)
        if name.startswith("_") or name == "dtype" or not hasattr(np.ndarray, name):
            raise AttributeError(f"a simulated value has no attribute {name!r}")
        return getattr(PROTOCOLS["array"](self), name)
