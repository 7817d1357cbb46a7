"""Where rollouts run: on this process's threads, or in pieces on an executor."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

from .threads import Threads, count_workers

T = TypeVar("T")

MAX_PIECES = 64


class Compute(NamedTuple):
    threads: Threads
    executor: Executor | None = None

    @classmethod
    def of(cls, workers: int | None, executor: Executor | None = None) -> "Compute":
        """An executor's processes are taken to fill their machines, unless `workers` is given."""
        if executor is None:
            return ALL_CORES if workers is None else cls(count_workers(workers))
        if not hasattr(executor, "submit"):
            raise TypeError(f"executor must be a concurrent.futures.Executor, got {executor!r}.")
        return cls(1 if workers is None else count_workers(workers), executor)

    def cut(self, rollouts: range, unit: int) -> list[range]:
        """Pieces for the executor: multiples of `unit`, with any remainder in the last."""
        units = 1 if self.executor is None else max(1, len(rollouts) // unit)
        return cut(rollouts, unit * -(-units // MAX_PIECES)) if units > 1 else [rollouts]

    def map(self, function: Callable[..., T], *shared: Any, each: Iterable[Any]) -> list[T]:
        """`function(*shared, x, compute)` for each x, in order. The first failure is raised."""
        if self.executor is None:
            return [function(*shared, x, self) for x in each]
        futures = []
        try:
            for x in each:
                futures.append(self.executor.submit(function, *shared, x, Compute(self.threads)))
            return [future.result() for future in futures]
        except BaseException:
            for future in futures:
                future.cancel()
            raise


ALL_CORES = Compute(None)


def cut(rollouts: range, size: int) -> list[range]:
    """Pieces of `size`, of which the last takes the remainder."""
    last = max(0, len(rollouts) // size - 1) * size
    return [*(rollouts[i : i + size] for i in range(0, last, size)), rollouts[last:]]
