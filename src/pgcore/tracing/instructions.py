"""Write one stage of a schedule as a loop over vectors, in LLVM's instructions."""

from typing import Any

from . import accurate
from .elementary import SHIFT
from .graph import value_of
from .schedule import Schedule, Stage, Value
from .vectors import Bits, Reals, Writer

ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
PREDICATES = {"less": "olt", "less_equal": "ole", "equal": "oeq", "not_equal": "une"}
INTRINSICS = {"sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign", "fmuladd"}
MOST_INLINED = 200  # elementary functions; more are called, which compiles much sooner


class StageWriter:
    """Within a function that has %buffers, %cells and %rounds, as codegen.py describes them."""

    def __init__(self, schedule: Schedule, writer: Writer) -> None:
        self.w, self.cells = writer, schedule.cells
        self.tables: dict[bytes, str] = {}
        values = (value for stage in schedule.stages for value in stage.values)
        self.inlines = sum(x.node.operation in accurate.IN_LANES for x in values) <= MOST_INLINED
        # Of the present stage: what it has made or read, and where each buffer's rows begin.
        self.known: dict[Value, Any] = {}
        self.buffers: dict[int, tuple[str, str]] = {}

    def write(self, stage: Stage, start: str, size: str) -> None:
        """All is read before anything is written, since a result may replace what it came from."""
        w, self.known = self.w, {}
        self._open_buffers(stage, start)
        with w.counting(size, w.width) as self.slot:
            for value in stage.values:
                self.known[value] = self._operate(value, *map(self._read, value.arguments))
                if value.cell is not None:
                    self._write(self.known[value], self._cell(value))
            for x, to in [(self._read(source), to) for source, to in stage.stores]:
                self._write(x, self._cell(to) if isinstance(to, Value) else self._row(*to))

    def _open_buffers(self, stage: Stage, start: str) -> None:
        w, sources = self.w, [x for x, _ in stage.stores]
        nodes = [x.node for value in stage.values + sources for x in (value, *value.arguments)]
        used = {to[0] for _, to in stage.stores if not isinstance(to, Value)}
        used |= {node.detail[0] for node in nodes if node.operation == "input"}
        used |= {node.detail for node in nodes if node.operation == "draw"}
        for buffer in sorted(used):
            field = f"getelementptr {{ptr, i64}}, ptr %buffers, i64 {buffer}, i32"
            first = w.value(f"load ptr, ptr {w.value(f'{field} 0')}")
            stride = w.value(f"load i64, ptr {w.value(f'{field} 1')}")
            self.buffers[buffer] = self._offset(first, start), stride

    def _offset(self, pointer: str, doubles: int | str) -> str:
        return self.w.value(f"getelementptr double, ptr {pointer}, i64 {doubles}")

    def _row(self, buffer: int, row: int | str) -> str:
        first, stride = self.buffers[buffer]
        down = self.w.value(f"mul i64 {stride}, {row}")
        return self._offset(self._offset(first, self.slot), down)

    def _cell(self, value: Value) -> str:
        """A vector's cells are neighbours, so that one register leads to them all."""
        first = self.w.value(f"mul i64 {self.slot}, {self.cells}")
        return self._offset(self._offset("%cells", first), (value.cell or 0) * self.w.width)

    def _load(self, pointer: str) -> Reals:
        return Reals(self.w, self.w.value(f"load {self.w.reals}, ptr {pointer}, align 8"))

    def _write(self, x: Reals | Bits, pointer: str) -> None:
        reals = x.reals() if isinstance(x, Bits) else x
        self.w.write(f"store {self.w.reals} {reals.name}, ptr {pointer}, align 8")

    def _read(self, value: Value) -> Any:
        """When it is first needed, which keeps it out of the registers until then."""
        if value not in self.known and value.cell is None:
            self.known[value] = self._operate(value)
        elif value not in self.known:
            loaded = self._load(self._cell(value))
            self.known[value] = loaded.bits() if value.node.truth else loaded
        return self.known[value]

    def _operate(self, value: Value, *x: Any) -> Any:
        w, node = self.w, value.node
        match node.operation:
            case "constant":
                return Bits.constant(w, node.detail) if node.truth else w.real(value_of(node))
            case "divide" if (divisor := value_of(value.arguments[1].node)) is not None:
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
            case "input":
                return self._load(self._row(*node.detail))
            case "counter":  # only the first lane of it is ever used
                done = w.value(f"load double, ptr {self._offset('%rounds', node.detail[0])}")
                return Reals(
                    w, w.value(f"insertelement {w.reals} zeroinitializer, double {done}, i32 0")
                )
            case "draw":
                row = w.value(f"extractelement {w.reals} {x[0].name}, i32 0")
                return self._load(self._row(node.detail, w.value(f"fptosi double {row} to i64")))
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
            w.definitions[name] = (
                f'{name} = private constant [{len(table)} x i8] c"{text}", align 8'
            )
        index = (index > 0).select(index, 0.0)
        whole = ((index < last).select(index, last) + SHIFT).bits() & (2**32 - 1)
        found = "poison"
        for lane in range(w.width):
            at = w.value(f"extractelement {w.bits} {whole.name}, i32 {lane}")
            entry = w.value(f"getelementptr double, ptr {self.tables[table]}, i64 {at}")
            entry = w.value(f"load double, ptr {entry}")
            found = w.value(f"insertelement {w.reals} {found}, double {entry}, i32 {lane}")
        return Reals(w, found)
