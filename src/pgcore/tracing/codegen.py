"""Write a schedule as a module of LLVM's, whose entry is the `Program` of program.pxd.

The entry takes a tile of rollouts at a time through the stages. %cells holds what passes between
those, and %rounds counts for each open loop. In a large formula each stage is a function, since
LLVM's time grows faster than a function's size.
"""

from .graph import Node
from .instructions import StageWriter
from .schedule import Schedule, Stage
from .vectors import Writer

ENTRY = "program"
TILE, TILE_BYTES = 48, 2**15  # the most rollouts in a tile, and the cache for their cells
ATTRIBUTES = 'nounwind alignstack(64) "stackrealign" "probe-stack"="inline-asm"'
SHARED = "ptr %buffers, ptr %cells, ptr %rounds"


def module_text(schedule: Schedule, width: int, has_fma: bool) -> str:
    w = Writer(width, has_fma)
    stages = StageWriter(schedule, w)
    with w.function(ENTRY, f"void @{ENTRY}(i64 %count, ptr %buffers) {ATTRIBUTES}"):
        if len(schedule.stages) == 1:
            stages.write(schedule.stages[0], "0", "%count")
        else:
            _write_tiles(w, schedule, stages)
        w.write("ret void")
    return "\n".join(w.definitions.values())


def _write_tiles(w: Writer, schedule: Schedule, stages: StageWriter) -> None:
    fitting = min(TILE, TILE_BYTES // (8 * max(1, schedule.cells)))
    tile = w.width * max(1, fitting // w.width)
    depths = [stage.opens.detail[0] for stage in schedule.stages if stage.opens]
    w.write(f"%cells = alloca double, i64 {schedule.cells * tile}, align 64")
    w.write(f"%rounds = alloca double, i64 {1 + max(depths, default=0)}")
    with w.counting("%count", tile) as start:
        left = w.value(f"sub i64 %count, {start}")
        is_last = w.value(f"icmp slt i64 {left}, {tile}")
        size, heads = w.value(f"select i1 {is_last}, i64 {left}, i64 {tile}"), []
        for stage in schedule.stages:
            if stage.opens:
                heads.append(_open_loop(w, stage.opens))
            if schedule.is_small:
                stages.write(stage, start, size)
            else:
                w.write(f"call {_define(w, stage, stages)}({SHARED}, i64 {start}, i64 {size})")
            if stage.closes:
                _close_loop(w, stage.closes, heads.pop())


def _define(w: Writer, stage: Stage, stages: StageWriter) -> str:
    callee = f"void @{w.name('stage')}"
    with w.function(callee, f"internal {callee}({SHARED}, i64 %start, i64 %size) {ATTRIBUTES}"):
        stages.write(stage, "%start", "%size")
        w.write("ret void")
    return callee


def _open_loop(w: Writer, loop: Node) -> str:
    head = w.name("loop")
    w.write(f"store double 0.0, ptr {_counter_of(w, loop)}")
    w.write(f"br label %{head}")
    w.begin_block(head)
    return head


def _close_loop(w: Writer, loop: Node, head: str) -> None:
    counter, (_, rounds), after = _counter_of(w, loop), loop.detail, w.name("after")
    done = w.value(f"fadd double {w.value(f'load double, ptr {counter}')}, 1.0")
    w.write(f"store double {done}, ptr {counter}")
    more = w.value(f"fcmp olt double {done}, {rounds}.0")
    w.write(f"br i1 {more}, label %{head}, label %{after}")
    w.begin_block(after)


def _counter_of(w: Writer, loop: Node) -> str:
    depth, _ = loop.detail
    return w.value(f"getelementptr double, ptr %rounds, i64 {depth}")
