"""Write a formula as a function of LLVM's: the `Program` of program.pxd."""

from collections.abc import Iterable
from typing import Any

from . import accurate
from .elementary import SHIFT
from .graph import Formula, Node, Place, ancestors, value_of
from .vectors import Bits, Reals, Writer

ENTRY = "program"
ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
PREDICATES = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
INTRINSICS = {"sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "fmuladd"}
MOST_INLINED = 48  # elementary functions; more are called, which compiles much sooner


def module_text(formula: Formula, width: int, has_fma: bool) -> str:
    w = Writer(width, has_fma)
    with w.function(ENTRY, f"void @{ENTRY}(i64 %count, ptr noalias readonly %buffers) nounwind"):
        w.write("br label %vector")
        w.begin_block("vector")
        w.write("%slot = phi i64 [0, %entry], [%next_slot, %stored]")
        _Body(formula, w).write()
        w.write("br label %stored")
        w.begin_block("stored")
        w.write(f"%next_slot = add i64 %slot, {width}")
        w.write(f"br i1 {w.value('icmp slt i64 %next_slot, %count')}, label %vector, label %done")
        w.begin_block("done")
        w.write("ret void")
    return "\n".join(w.definitions.values())


class _Body:
    """The instructions for one vector of rollouts."""

    def __init__(self, formula: Formula, writer: Writer) -> None:
        self.formula, self.nodes, self.w = formula, formula.nodes, writer
        self.values: dict[int, Any] = {}
        self.carried: dict[tuple[Any, ...], Reals] = {}
        self.buffers: dict[int, tuple[str, str]] = {}
        self.tables: dict[bytes, str] = {}
        self.inlines = sum(x.operation in accurate.IN_LANES for x in self.nodes) <= MOST_INLINED

    def write(self) -> None:
        """All is read before anything is written, since an output may replace an input."""
        self._open_buffers()
        outputs = [(at, i) for at, i in self.formula.outputs if not self._is_input(i, at)]
        self._compute((index for _, index in outputs), loops=0)
        results = [self._value(index) for _, index in outputs]
        for ((buffer, row), _), x in zip(outputs, results, strict=True):
            self.w.write(f"store {self.w.reals} {x.name}, ptr {self._row(buffer, row)}, align 8")

    def _is_input(self, index: int, place: Place) -> bool:
        return self.nodes[index].operation == "input" and self.nodes[index].detail == place

    def _open_buffers(self) -> None:
        w, used = self.w, {buffer for (buffer, _), _ in self.formula.outputs}
        used |= {node.detail[0] for node in self.nodes if node.operation == "input"}
        used |= {node.detail for node in self.nodes if node.operation == "draw"}
        for buffer in sorted(used):
            fields = (f"getelementptr {{ptr, i64}}, ptr %buffers, i64 {buffer}, i32 {i}" for i in (0, 1))
            first, stride = map(w.value, fields)
            first, stride = w.value(f"load ptr, ptr {first}"), w.value(f"load i64, ptr {stride}")
            self.buffers[buffer] = w.value(f"getelementptr double, ptr {first}, i64 %slot"), stride

    def _row(self, buffer: int, row: int | str) -> str:
        first, stride = self.buffers[buffer]
        offset = self.w.value(f"mul i64 {stride}, {row}")
        return self.w.value(f"getelementptr double, ptr {first}, i64 {offset}")

    def _load(self, buffer: int, row: int | str) -> Reals:
        w = self.w
        return Reals(w, w.value(f"load {w.reals}, ptr {self._row(buffer, row)}, align 8"))

    def _compute(self, roots: Iterable[int], loops: int) -> None:
        """Within these `loops`. What a deeper loop needs and does not change comes before it."""
        for index in ancestors(self.nodes, roots, self.values):
            node = self.nodes[index]
            if node.loops & ~loops or node.operation == "input":
                continue
            if node.operation == "loop":
                self.values[index] = self._loop(node, loops)
            else:
                self.values[index] = self._operate(node, *map(self._value, node.arguments))

    def _value(self, index: int) -> Any:
        """An input is read when it is first needed, which keeps it out of the registers."""
        if index not in self.values:
            self.values[index] = self._load(*self.nodes[index].detail)
        return self.values[index]

    def _operate(self, node: Node, *x: Any) -> Any:
        w = self.w
        match node.operation:
            case "constant":
                return Bits.constant(w, node.detail) if node.truth else w.real(value_of(node))
            case "divide" if (divisor := value_of(self.nodes[node.arguments[1]])) is not None:
                return accurate.divide_by_constant(x[0], divisor)
            case name if name in ARITHMETIC:
                return x[0].exactly(ARITHMETIC[name], x[1])
            case name if name in PREDICATES:
                return x[0].compare(PREDICATES[name], x[1])
            case name if name in INTRINSICS:
                return w.intrinsic(name, *x)
            case name if name in accurate.IN_LANES:
                return accurate.IN_LANES[name](*x) if self.inlines else self._call(name, x)
            case "negative":
                return -x[0]
            case "not":
                return ~x[0]
            case "and" | "or" | "xor":
                return getattr(x[0], f"__{node.operation}__")(x[1])
            case "select":
                return x[0].select(x[1], x[2])
            case "result":
                return x[0][node.detail]
            case "carry" | "counter":
                return self.carried[node.operation, *node.detail]
            case "draw":
                row = w.value(f"extractelement {w.reals} {x[0].name}, i32 0")
                return self._load(node.detail, w.value(f"fptosi double {row} to i64"))
            case "lookup":
                return self._look_up(node.detail, x[0])
        return accurate.in_each_lane(node.operation, *x)

    def _call(self, name: str, arguments: tuple[Reals, ...]) -> Reals | list[Reals]:
        w, count = self.w, 2 if name == "sin_cos" else 1
        kind = f"[{count} x {w.reals}]"
        callee = f"fastcc {kind} @in_lanes_{name}"
        if name not in w.definitions:
            own = tuple(Reals(w, f"%x{i}") for i in range(len(arguments)))
            with w.function(name, f"internal {callee}({w.listed(own)}) nounwind"):
                found, packed = accurate.IN_LANES[name](*own), "poison"
                for i, x in enumerate(found if isinstance(found, tuple) else [found]):
                    packed = w.value(f"insertvalue {kind} {packed}, {w.reals} {x.name}, {i}")
                w.write(f"ret {kind} {packed}")
        packed = w.value(f"call {callee}({w.listed(arguments)})")
        results = [Reals(w, w.value(f"extractvalue {kind} {packed}, {i}")) for i in range(count)]
        return results if count > 1 else results[0]

    def _look_up(self, table: bytes, index: Reals) -> Reals:
        """Any index, NaN too, is first brought within the table."""
        w, last = self.w, len(table) // 8 - 1
        if table not in self.tables:
            name = self.tables[table] = w.name("@table")
            text = "\\" + table.hex("\\")
            w.definitions[name] = f'{name} = private constant [{len(table)} x i8] c"{text}", align 8'
        index = (index > 0).select(index, 0.0)
        whole = ((index < last).select(index, last) + SHIFT).bits() & (2**32 - 1)
        found = "poison"
        for lane in range(w.width):
            at = w.value(f"extractelement {w.bits} {whole.name}, i32 {lane}")
            entry = w.value(f"getelementptr double, ptr {self.tables[table]}, i64 {at}")
            entry = w.value(f"load double, ptr {entry}")
            found = w.value(f"insertelement {w.reals} {found}, double {entry}, i32 {lane}")
        return Reals(w, found)

    def _loop(self, node: Node, loops: int) -> list[Reals]:
        """The carries after the last round. It stops early if no lane wants to go on."""
        w, (depth, rounds), size = self.w, node.detail, len(node.arguments) // 2
        firsts = [*map(self._value, node.arguments[:size]), w.real(0.0)]
        keys = [*(("carry", depth, i) for i in range(size)), ("counter", depth)]
        carries = [Reals(w, w.name("%carry")) for _ in keys]
        self.carried |= zip(keys, carries, strict=True)
        before, head, after, outside = w.block, w.name("loop"), w.name("after"), self.values.copy()
        w.write(f"br label %{head}")
        w.begin_block(head)
        top = len(w.lines)

        self._compute(node.arguments[size:], loops | 1 << depth)
        *nexts, going = map(self._value, node.arguments[size:])
        counter = carries[-1] + 1.0
        w.write(f"br i1 {(going & (counter < rounds)).any()}, label %{head}, label %{after}")
        w.lines[top:top] = [
            f"{x.name} = phi {w.reals} [{first.name}, %{before}], [{later.name}, %{w.block}]"
            for x, first, later in zip(carries, firsts, [*nexts, counter], strict=True)
        ]
        w.begin_block(after)
        self.values = outside
        return nexts
