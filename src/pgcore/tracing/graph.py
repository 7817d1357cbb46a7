"""A computation on single numbers, as a list of nodes. Equal nodes are kept once."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base.checks import MAX_OPERATIONS
from .errors import refusal

TOO_LARGE = (
    f"the function has more than {MAX_OPERATIONS:,} operations and constants, the limit. "
    "pgcore.repeat(n, body, state) takes substeps without unrolling them."
)
COMPARISONS = {"less", "less_equal", "equal", "not_equal"}
LOGIC = {"and", "or", "xor", "not"}
COMMUTATIVE = {"add", "multiply", "equal", "not_equal", "and", "or", "xor"}

Place: TypeAlias = tuple[int, int]  # a buffer and one of its rows


class Node(NamedTuple):
    """An operation on earlier nodes. Some have a `detail`:

    - constant: its `float.hex()`, or a bool
    - input: its place
    - draw: the buffer, whose row the argument gives; that is the same in every lane
    - lookup: the bytes of a table, which the argument indexes
    - loop: its depth and its rounds. The arguments are the first values of its carries, and then
      their next values.
    - carry and counter: the depth of their loop, and which carry it is
    - stale: see aliases.py. No formula has one.
    - result: which carry of the loop that is its argument
    """

    operation: str
    arguments: tuple[int, ...]
    detail: Any
    truth: bool  # or else it is a real number
    loops: int  # bit k is set if it changes from round to round of the loop at depth k


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[tuple[Any, ...], int] = {}

    def add(self, operation: str, arguments: tuple[int, ...] = (), detail: Any = None) -> int:
        """The index of this node, or of a simpler one with the same bits."""
        if operation in COMMUTATIVE and arguments[0] > arguments[1]:
            arguments = arguments[::-1]
        key = operation, arguments, detail
        if (known := self._known.get(key)) is None:
            simpler = self._simplified(operation, arguments)
            known = self._known[key] = self._append(*key) if simpler is None else simpler
        return known

    def constant(self, value: Any) -> int:
        truth = isinstance(value, bool | np.bool_)
        return self.add("constant", (), bool(value) if truth else float(value).hex())

    def value(self, index: int) -> float | bool | None:
        """Of a constant, and else None."""
        return value_of(self.nodes[index])

    def formula(
        self, outputs: Mapping[Place, int], stored: Mapping[int, Place] | None = None
    ) -> "Formula":
        """What these outputs need. Nodes that are `stored` somewhere are read from there."""
        nodes = self.nodes.copy()
        for index, place in (stored or {}).items():
            nodes[index] = Node("input", (), place, False, 0)
        renumbered = {old: new for new, old in enumerate(ancestors(nodes, outputs.values()))}
        kept = (
            nodes[i]._replace(arguments=tuple(renumbered[x] for x in nodes[i].arguments))
            for i in renumbered
        )
        return Formula(tuple(kept), tuple((at, renumbered[i]) for at, i in outputs.items()))

    def _append(self, operation: str, arguments: tuple[int, ...], detail: Any) -> int:
        if len(self.nodes) >= MAX_OPERATIONS:
            raise refusal(TOO_LARGE)
        loops = 1 << detail[0] if operation in ("carry", "counter") else 0
        for argument in arguments:
            loops |= self.nodes[argument].loops
        if operation == "loop":
            loops &= ~(1 << detail[0])
        truth = operation in COMPARISONS or operation in LOGIC or type(detail) is bool
        self.nodes.append(Node(operation, arguments, detail, truth, loops))
        return len(self.nodes) - 1

    def _simplified(self, operation: str, arguments: tuple[int, ...]) -> int | None:
        """0 x and 0 + x stay, since they differ from 0 and x for infinities and for −0."""
        match operation, arguments:
            case "multiply", (a, b) if 1 in (self.value(a), self.value(b)):
                return b if self.value(a) == 1 else a
            case "divide", (a, b) if self.value(b) == 1:
                return a
            case "negative" | "not", (a,) if self.nodes[a].operation == operation:
                return self.nodes[a].arguments[0]
            case "and" | "or", (a, b):
                return self._simplified_logic(operation == "or", a, b)
            case "select", (_, a, b) if a == b:
                return a
            case "select", (condition, a, b) if self.nodes[condition].operation == "not":
                return self.add("select", (*self.nodes[condition].arguments, b, a))
        return None

    def _simplified_logic(self, deciding: bool, a: int, b: int) -> int | None:
        """`deciding` is the value that settles the result by itself."""
        for one, other in (a, b), (b, a):
            if self.value(one) is not None:
                return one if self.value(one) is deciding else other
            if self.nodes[one][:2] == ("not", (other,)):
                return self.constant(deciding)
        return a if a == b else None


def value_of(node: Node) -> float | bool | None:
    if node.operation != "constant":
        return None
    return node.detail if node.truth else float.fromhex(node.detail)


def ancestors(
    nodes: list[Node] | tuple[Node, ...], roots: Iterable[int], known: Any = ()
) -> list[int]:
    """The roots and all that they need, in order, without going into what is `known`."""
    found, waiting = set(), list(roots)
    while waiting:
        if (index := waiting.pop()) not in found and index not in known:
            found.add(index)
            waiting += nodes[index].arguments
    return sorted(found)


@dataclass(frozen=True)
class Formula:
    """A finished computation, from some rows of some buffers to others."""

    nodes: tuple[Node, ...]
    outputs: tuple[tuple[Place, int], ...]

    @cached_property
    def digest(self) -> str:
        """It does not depend on the order of the nodes, or on a constant's last bits.

        Another machine or another version of NumPy may change those.
        """
        digests: list[bytes] = []
        for node in self.nodes:
            parts = [digests[argument] for argument in node.arguments]
            parts = sorted(parts) if node.operation in COMMUTATIVE else parts
            digests.append(_digest(node.operation.encode(), _rounded(node), *parts))
        return _digest(*(repr(at).encode() + digests[i] for at, i in self.outputs)).hex()


def _rounded(node: Node) -> bytes:
    if node.operation == "constant":
        return f"{value_of(node):.9g}".encode()
    if node.operation == "lookup":
        mantissas, exponents = np.frexp(np.frombuffer(node.detail))
        return bytes(mantissas.astype("<f4").tobytes() + exponents.astype("<i4").tobytes())
    return repr(node.detail).encode()


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=8).digest()
