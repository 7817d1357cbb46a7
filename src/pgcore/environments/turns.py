"""Taking turns on a simulator that can run only one episode at a time, whichever task holds it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


class Turn:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.stepping = False

    @contextmanager
    def to_step(self) -> Iterator[None]:
        with self.lock:
            if self.stepping:
                raise RuntimeError("an environment must not run a task on itself while it steps.")
            try:
                self.stepping = True
                yield
            finally:
                self.stepping = False


_turns: WeakValueDictionary[int, Turn] = WeakValueDictionary()
_finding = threading.Lock()


def turn_on(*addresses: int) -> Turn:
    """The turn for the simulators at these addresses. Whoever keeps it must keep them alive."""
    with _finding:
        turn = next(filter(None, map(_turns.get, addresses)), None) or Turn()
        _turns.update(dict.fromkeys(addresses, turn))
        return turn
