"""Vectors whose operators write LLVM's instructions, with one rollout in each lane."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, Self


class Writer:
    """Collects the text of a module, one function at a time."""

    def __init__(self, width: int, has_fma: bool) -> None:
        self.width, self.has_fma = width, has_fma
        self.reals, self.bits, self.flags = (f"<{width} x {x}>" for x in ("double", "i64", "i1"))
        self.definitions: dict[str, str] = {}
        self.lines: list[str] = []
        self.block = "entry"
        self._numbers = count()

    def name(self, stem: str = "v") -> str:
        return f"{stem}{next(self._numbers)}"

    def write(self, instruction: str) -> None:
        self.lines.append(instruction)

    def value(self, instruction: str) -> str:
        """The name of its result."""
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def begin_block(self, label: str) -> None:
        self.block = label
        self.write(f"{label}:")

    @contextmanager
    def function(self, name: str, header: str) -> Iterator[None]:
        """What is written meanwhile is its body."""
        outer = self.lines, self.block
        self.lines = [f"define {header} {{"]
        self.begin_block("entry")
        yield
        self.definitions[name] = "\n".join([*self.lines, "}"])
        self.lines, self.block = outer

    @contextmanager
    def counting(self, end: str, step: int) -> Iterator[str]:
        """What is written meanwhile runs for 0, step, … below the end, and at least once."""
        before, following = self.block, self.name("%next")
        head, tail, after = map(self.name, ("head", "tail", "after"))
        self.write(f"br label %{head}")
        self.begin_block(head)
        yield (counter := self.value(f"phi i64 [0, %{before}], [{following}, %{tail}]"))
        self.write(f"br label %{tail}")
        self.begin_block(tail)
        self.write(f"{following} = add i64 {counter}, {step}")
        more = self.value(f"icmp slt i64 {following}, {end}")
        self.write(f"br i1 {more}, label %{head}, label %{after}")
        self.begin_block(after)

    def real(self, x: Any) -> "Reals":
        """A number as a vector, and a vector as it is."""
        if isinstance(x, Reals):
            return x
        return Reals(self, f"splat (double 0x{struct.pack('>d', x).hex()})")

    def intrinsic(self, name: str, *arguments: Any) -> "Reals":
        function = f"{self.reals} @llvm.{name}.v{self.width}f64"
        types = ", ".join([self.reals] * len(arguments))
        self.definitions[name] = f"declare {function}({types})"
        return Reals(self, self.value(f"call {function}({self.listed(arguments)})"))

    def listed(self, arguments: tuple[Any, ...]) -> str:
        return ", ".join(f"{self.reals} {self.real(x).name}" for x in arguments)


class Vector:
    def __init__(self, writer: Writer, name: str) -> None:
        self.writer, self.name = writer, name


def _arithmetic(instruction: str, reflected: bool = False) -> Callable[[Any, Any], "Reals"]:
    """These may be fused, so users' own arithmetic goes through `exactly`."""

    def operate(a: "Reals", b: Any) -> "Reals":
        b = a.writer.real(b)
        return b.exactly(instruction, a) if reflected else a.exactly(instruction, b)

    return operate


class Reals(Vector):
    __add__ = __radd__ = _arithmetic("fadd contract")
    __mul__ = __rmul__ = _arithmetic("fmul contract")
    __sub__, __rsub__ = _arithmetic("fsub contract"), _arithmetic("fsub contract", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)

    def exactly(self, instruction: str, other: "Reals") -> "Reals":
        return self._new(f"{instruction} {self.writer.reals} {self.name}, {other.name}")

    def __neg__(self) -> "Reals":
        return self._new(f"fneg {self.writer.reals} {self.name}")

    def __abs__(self) -> "Reals":
        return self.writer.intrinsic("fabs", self)

    def compare(self, predicate: str, other: Any) -> "Bits":
        """All ones where it holds. Without AVX-512, vectors of single bits would be repacked."""
        w = self.writer
        flags = w.value(f"fcmp {predicate} {w.reals} {self.name}, {w.real(other).name}")
        return Bits(w, w.value(f"sext {w.flags} {flags} to {w.bits}"))

    def __lt__(self, other: Any) -> "Bits":
        return self.compare("olt", other)

    def __gt__(self, other: Any) -> "Bits":
        return self.compare("ogt", other)

    def clip(self, limit: float) -> "Reals":
        """NaN stays NaN."""
        below = (self > limit).select(limit, self)
        return (below < -limit).select(-limit, below)

    def multiply_add(self, factor: Any, term: Any) -> "Reals":
        return self.writer.intrinsic("fmuladd", self, factor, term)

    def with_sign_of(self, other: "Reals") -> "Reals":
        return self.writer.intrinsic("copysign", self, other)

    def bits(self) -> "Bits":
        w = self.writer
        return Bits(w, w.value(f"bitcast {w.reals} {self.name} to {w.bits}"))

    def _new(self, instruction: str) -> "Reals":
        return Reals(self.writer, self.writer.value(instruction))


def _integer(instruction: str) -> Callable[[Any, Any], "Bits"]:
    def operate(a: "Bits", b: "Bits | int") -> "Bits":
        w, other = a.writer, b.name if isinstance(b, Bits) else f"splat (i64 {b})"
        return Bits(w, w.value(f"{instruction} {w.bits} {a.name}, {other}"))

    return operate


class Bits(Vector):
    """As a condition, it holds where its highest bit is set."""

    __add__, __lshift__, __rshift__ = _integer("add"), _integer("shl"), _integer("lshr")
    __and__, __or__, __xor__ = _integer("and"), _integer("or"), _integer("xor")

    @classmethod
    def constant(cls, writer: Writer, holds: bool) -> Self:
        return cls(writer, f"splat (i64 {-holds})")

    def __invert__(self) -> "Bits":
        return self ^ -1

    def reals(self) -> Reals:
        w = self.writer
        return Reals(w, w.value(f"bitcast {w.bits} {self.name} to {w.reals}"))

    def select(self, where_true: Any, where_false: Any) -> Reals:
        w = self.writer
        choices = w.listed((where_true, where_false))
        return Reals(w, w.value(f"select {w.flags} {self._flags()}, {choices}"))

    def any(self) -> str:
        """The name of a single truth."""
        w = self.writer
        packed = w.value(f"bitcast {w.flags} {self._flags()} to i{w.width}")
        return w.value(f"icmp ne i{w.width} {packed}, 0")

    def _flags(self) -> str:
        return self.writer.value(f"icmp slt {self.writer.bits} {self.name}, zeroinitializer")
