"""Places outside a user's function that hold values, each remembered as it was."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import is_
from types import CellType
from typing import Any

import numpy as np

ABSENT = object()


class Holder(ABC):
    """Of `owner`. The user knows its values by these `names`, or all of them by one name."""

    def __init__(self, owner: Any, names: list[str]) -> None:
        self.owner, self.names = owner, names
        self.values = list(self.read())

    @abstractmethod
    def read(self) -> Iterable[Any]: ...

    @abstractmethod
    def put_back(self) -> None: ...

    def is_unchanged(self) -> bool:
        now = list(self.read())
        return len(now) == len(self.values) and all(map(is_, now, self.values))

    def changed_names(self) -> list[str]:
        if len(self.names) == 1:
            return self.names
        pairs = zip(self.names, self.read(), self.values, strict=True)
        return [name for name, now, then in pairs if now is not then]

    def named_values(self) -> Iterator[tuple[str, Any]]:
        names = repeat(self.names[0]) if len(self.names) == 1 else self.names
        return zip(names, self.values, strict=False)


class Namespace(Holder):
    """Some globals, or the attributes that an object has in its own dict."""

    def read(self) -> Iterable[Any]:
        return map(self.owner.get, self.names, repeat(ABSENT))

    def put_back(self) -> None:
        for name, value in self.named_values():
            self.owner[name] = value
            if value is ABSENT:
                del self.owner[name]


class ClassAttributes(Holder):
    def read(self) -> Iterable[Any]:
        return map(vars(self.owner).get, self.names, repeat(ABSENT))

    def put_back(self) -> None:
        for name, now, then in zip(self.names, list(self.read()), self.values, strict=True):
            if then is ABSENT and now is not ABSENT:
                delattr(self.owner, name)
            elif now is not then:
                setattr(self.owner, name, then)


class Slots(Holder):
    def read(self) -> Iterable[Any]:
        return map(getattr, repeat(self.owner), self.names, repeat(ABSENT))

    def put_back(self) -> None:
        for name, value in self.named_values():
            object.__setattr__(self.owner, name, value)


class Cell(Holder):
    """A variable of an enclosing function."""

    owner: CellType

    def read(self) -> Iterable[Any]:
        try:
            return [self.owner.cell_contents]
        except ValueError:
            return [ABSENT]

    def put_back(self) -> None:
        self.owner.cell_contents = self.values[0]


class Members(Holder):
    """Of a list, a deque or a set."""

    def read(self) -> Iterable[Any]:
        return self.owner  # type: ignore[no-any-return]

    def put_back(self) -> None:
        self.owner.clear()
        (self.owner.update if isinstance(self.owner, set) else self.owner.extend)(self.values)


class Items(Holder):
    """Of a mapping: its keys, and then its values."""

    def read(self) -> Iterable[Any]:
        return *self.owner.keys(), *self.owner.values()

    def put_back(self) -> None:
        size = len(self.values) // 2
        self.owner.clear()
        self.owner.update(zip(self.values[:size], self.values[size:], strict=True))


class Numbers(Holder):
    """Of an array, or of anything that converts to one."""

    def read(self) -> Iterable[Any]:
        return [np.asarray(self.owner).tobytes()]

    def is_unchanged(self) -> bool:
        return bool(np.asarray(self.owner).tobytes() == self.values[0])

    def put_back(self) -> None:
        if (array := np.asarray(self.owner)).flags.writeable:
            array.flat[:] = np.frombuffer(self.values[0], array.dtype)
