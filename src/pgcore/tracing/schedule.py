"""Cut a formula into stages, each of which runs over several vectors before the next begins.

A short loop stays in the processor's cache of decoded instructions, and its rounds overlap, which
hides the waits along a chain of operations. What a later stage needs is kept in a numbered cell.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from .accurate import IN_LANES
from .graph import Formula, Node, Place, ancestors

# In vector instructions. Longer stages move less through cells, and compile sooner.
SHORT_STAGE, LONG_STAGE, ELEMENTARY_COST = 36, 150, 30
LARGEST_SMALL = 1000  # nodes of a formula with short stages
AT_HAND = {"constant", "input", "counter"}  # any stage can make these again


@dataclass(eq=False)
class Value:
    """A node, as worked out at one point of the schedule."""

    node: Node
    arguments: list["Value"]
    first: int  # the stage that makes it
    last: int  # and the last that needs it
    cell: int | None = None


@dataclass
class Stage:
    values: list[Value] = field(default_factory=list)
    stores: list[tuple[Value, Place | Value]] = field(default_factory=list)  # outputs and carries
    cost: int = 0
    opens: Node | None = None  # the loop that begins with it
    closes: Node | None = None  # and the one that ends with it


class Schedule:
    def __init__(self, formula: Formula) -> None:
        self.stages = [Stage()]
        self.operations = 0
        """In one call, counting each round of a loop."""
        self._nodes, self._made = formula.nodes, list[Value]()
        self.is_small = len(self._nodes) <= LARGEST_SMALL
        self._stage_cost = SHORT_STAGE if self.is_small else LONG_STAGE
        self._carries: dict[tuple[int, int], Value] = {}
        self._values: dict[int, Any] = {}
        outputs = {at: i for at, i in formula.outputs if not _is_input(self._nodes[i], at)}
        self._compute(outputs.values(), loops=0, rounds=1)
        self._store(outputs)
        self.cells = self._assign_cells()

    def _compute(self, roots: Iterable[int], loops: int, rounds: int) -> None:
        """Within these `loops`. What a deeper loop needs and does not change comes before it."""
        for index in ancestors(self._nodes, roots, self._values):
            node = self._nodes[index]
            if node.loops & ~loops:
                continue
            if node.operation == "loop":
                self._values[index] = self._loop(node, loops, rounds)
            elif node.operation == "carry":
                self._values[index] = self._carries[node.detail]
            elif node.operation == "result":
                self._values[index] = self._values[node.arguments[0]][node.detail]
            else:
                self._values[index] = self._add(node)
                self.operations += rounds * (node.operation not in AT_HAND)

    def _add(self, node: Node) -> Value | list[Value]:
        if node.operation in AT_HAND:
            return self._new(node)
        cost = ELEMENTARY_COST if node.operation in IN_LANES else 1
        if self.stages[-1].cost + cost > self._stage_cost:
            self.stages.append(Stage())
        stage, value = self.stages[-1], self._new(node, map(self._values.get, node.arguments))
        stage.cost += cost
        stage.values.append(value)
        if node.operation != "sin_cos":
            return value
        parts = [self._new(Node("result", (), i, False, 0), [value]) for i in (0, 1)]
        stage.values += parts
        return parts

    def _new(self, node: Node, arguments: Iterable[Any] = ()) -> Value:
        now = len(self.stages) - 1
        self._made.append(Value(node, [self._used(x) for x in arguments], now, now))
        return self._made[-1]

    def _used(self, value: Value) -> Value:
        value.last = len(self.stages) - 1
        return value

    def _loop(self, node: Node, loops: int, rounds: int) -> list[Value]:
        """Its carries, whose cells hold the results afterwards."""
        depth, own_rounds = node.detail
        size, outside = len(node.arguments) // 2, self._values.copy()
        carries = [self._new(Node("carry", (), None, False, 0)) for _ in range(size)]
        self._carries |= {(depth, i): carry for i, carry in enumerate(carries)}
        self._copy(node.arguments[:size], carries)
        start, earlier = len(self.stages), self._made.copy()
        self.stages.append(Stage(opens=node))

        self._compute(node.arguments[size:], loops | 1 << depth, rounds * own_rounds)
        self._copy(node.arguments[size:], carries)
        self.stages[-1].closes = node
        for value in carries + [x for x in earlier if x.last >= start]:
            self._used(value)  # the next round needs it again
        self.stages.append(Stage())
        self._values = outside
        return carries

    def _copy(self, sources: Iterable[int], carries: list[Value]) -> None:
        values = (self._used(self._values[index]) for index in sources)
        self.stages[-1].stores += [
            pair for pair in zip(values, carries, strict=True) if pair[0] is not pair[1]
        ]

    def _store(self, outputs: dict[Place, int]) -> None:
        """As soon as the row is no longer read, since an output may replace an input."""
        values = {place: self._values[index] for place, index in outputs.items()}
        passed_on = {x for x in values.values() if x.node.operation in ("input", "carry")}
        for value in passed_on:
            self._used(value)
        read_until = {x.node.detail: x.last for x in self._made if x.node.operation == "input"}
        outside_loops = self._outside_loops()
        for place, value in values.items():
            ready = max(value.last if value in passed_on else value.first, read_until.get(place, 0))
            when = outside_loops[bisect_left(outside_loops, ready)]
            self.stages[when].stores.append((value, place))
            value.last = max(value.last, when)

    def _outside_loops(self) -> list[int]:
        found, depth = [], 0
        for i, stage in enumerate(self.stages):
            depth += bool(stage.opens)
            if not depth:
                found.append(i)
            depth -= bool(stage.closes)
        return found

    def _assign_cells(self) -> int:
        """A cell is free again after the stage that last reads it. Returns how many there are."""
        fresh, free, stage = count(), list[int](), 0
        freed_after: dict[int, list[int]] = defaultdict(list)
        for value in self._made:
            while stage < value.first:
                free += freed_after[stage]
                stage += 1
            if value.last > value.first and value.node.operation not in AT_HAND:
                value.cell = free.pop() if free else next(fresh)
                freed_after[value.last].append(value.cell)
        return next(fresh)


def _is_input(node: Node, place: Place) -> bool:
    return node.operation == "input" and node.detail == place
