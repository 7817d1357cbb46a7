"""Make one value of those from the two sides of a condition."""

from typing import Any

import numpy as np

from .aliases import link
from .arrays import elementwise, unmixed, unwrapped
from .functions import where
from .layout import from_parts, maker_of, parts_of
from .snapshots import UNSET, Contents, Snapshot, same
from .symbols import Symbol, current, is_number


class Unlike(Exception):
    """Its arguments are two values that no selection can join, such as two strings."""


class Join:
    def __init__(self, condition: Symbol, snapshot: Snapshot) -> None:
        self._condition, self._snapshot = condition, snapshot
        self._made: dict[tuple[int, int], Any] = {}  # so that two names for one thing stay so
        self._shared: list[Any] = []

    def fill(self, first: list[Contents], second: list[Contents]) -> None:
        """The snapshot's containers. Numbers go first, since joining containers reads them."""
        for deeply in False, True:
            pairs = zip(first, second, strict=True)
            self._snapshot.fill([self._contents(a, b, deeply) for a, b in pairs])

    def of(self, a: Any, b: Any) -> Any:
        if a is b or b is UNSET:
            return a
        if a is UNSET:
            return b
        a, b = unwrapped(a), unwrapped(b)
        if is_number(a) and is_number(b):
            return where(self._condition, a, b)
        if (id(a), id(b)) not in self._made:
            self._made[id(a), id(b)] = self._containers(a, b)
        return self._made[id(a), id(b)]

    def finish(self) -> None:
        """The copy of a list or an object with another name is right while neither changes."""
        current().shared += [(self._condition.index, x, parts_of(x)) for x in self._shared]

    def _containers(self, a: Any, b: Any) -> Any:
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.shape == b.shape:
            joined = unmixed(elementwise(where, self._condition, a, b))
            link(self._condition, joined, [a, b] if a.ndim else [])
            return joined
        if type(a) is type(b) and (parts := parts_of(a)) is not None:
            joined = from_parts(maker_of(a), self._contents(parts, parts_of(b) or {}, True))
            if earlier := [x for x in (a, b) if self._snapshot.holds(x)]:
                self._shared += [joined, *earlier]
            return joined
        if type(a) is type(b) and isinstance(a, str | bytes) and a == b:
            return a
        raise Unlike(a, b)

    def _contents(self, a: Contents, b: Contents, deeply: bool) -> Contents:
        if same(a, b):
            return a
        if a.keys() != b.keys():
            raise Unlike(a, b)
        return {key: self.of(x, b[key]) if deeply or is_number(x) else x for key, x in a.items()}
