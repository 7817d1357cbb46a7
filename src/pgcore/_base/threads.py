"""Share work between the calling thread and some helpers."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeAlias, TypeVar

from . import checks as check

Job = TypeVar("Job")
T = TypeVar("T")
Threads: TypeAlias = int | None  # None is all the cores, which only a large job needs to count

# Below this product of steps and numbers per step, waking a thread costs more than it saves.
MIN_THREADED_WORK = 200_000
# Where versions 2 and 1 of Linux's control groups keep a quota of time, and its period.
CGROUP_FILES = {
    "sys/fs/cgroup": ["cpu.max"],
    "sys/fs/cgroup/cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"],
}

_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(check.MAX_WORKERS, "pgcore")  # threads start when first needed


_start_pool()
os.register_at_fork(after_in_child=_start_pool)  # a child inherits the pool without its threads


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota())


@cache
def cpu_quota(root: Path = Path("/")) -> int:
    """The whole cores that the control groups allow, as a container's or a batch job's limit."""
    quotas, groups = [check.MAX_WORKERS], [Path()]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                path = Path(own.lstrip("/"))
                groups += [path, *path.parents]
    for group in set(groups):
        for folder, files in CGROUP_FILES.items():
            with suppress(OSError, ValueError):  # no such version, or a quota of "max"
                texts = ((root / folder / group / file).read_text() for file in files)
                quota, period = map(int, " ".join(texts).split())
                quotas += [max(1, quota // period)] if quota > 0 else []
    return min(quotas)


def count_workers(workers: int | None) -> Threads:
    """Negative numbers count back from all the cores, as in `scipy.fft`."""
    if workers is None:
        return None
    cores = available_cores()
    workers = check.integer("workers", workers, -cores, check.MAX_WORKERS)
    if workers == 0:
        raise ValueError("workers must not be zero.")
    return workers if workers > 0 else cores + 1 + workers


def at_most(jobs: int, threads: Threads) -> int:
    """The threads to use for so many jobs."""
    return 1 if jobs <= 1 else min(jobs, threads or available_cores())


def share(work: Callable[[], T], cancel: Callable[[], None], threads: int) -> list[T]:
    """Call `work` on several threads, each of which takes jobs until none is left.

    If this thread fails or is interrupted, `cancel` tells the others to stop.
    """
    if threads == 1:
        return [work()]
    helpers: list[Future[T]] = []
    try:
        with suppress(RuntimeError):  # no thread can start once the main one has returned
            helpers.extend(_pool.submit(work) for _ in range(threads - 1))
        return [work(), *(helper.result() for helper in helpers if not helper.cancel())]
    finally:
        cancel()


def in_threads(
    function: Callable[[Job], T],
    jobs: Sequence[Job],
    threads: Threads,
    stop: Callable[[], None] = lambda: None,
) -> list[T]:
    """`function` of each job. After a failure no other starts, and `stop` tells those under way."""
    threads = at_most(len(jobs), threads)
    if threads == 1:
        return [function(job) for job in jobs]
    waiting, results = list(enumerate(jobs)), {}
    queue = iter(waiting)

    def cancel() -> None:
        waiting.clear()
        stop()

    def work() -> None:
        try:
            for i, job in queue:
                results[i] = function(job)
        except BaseException:
            cancel()
            raise

    share(work, cancel, threads)
    return [results[i] for i in range(len(jobs))]
