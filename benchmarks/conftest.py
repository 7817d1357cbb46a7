"""Print how pgcore compares within each job. Every benchmark is named by a job and a library."""

from collections import defaultdict

import pytest

from pgcore._kernels import BUILD
from pgcore._threads import available_cores

seconds = defaultdict(dict)


@pytest.fixture
def measure(benchmark):
    def run(job, library, function, calls=1):
        function()  # compiles, where the library needs to
        benchmark.group = job
        result = benchmark(function)
        seconds[job][library] = benchmark.stats["min"] / calls
        return result

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"time relative to pgcore ({BUILD}, {available_cores()} cores)")
    for job, times in seconds.items():
        if ours := times.pop("pgcore", None):
            ratios = "".join(f"{name:>11} {time / ours:6.2f}×" for name, time in times.items())
            terminalreporter.write_line(f"{job:<42}{1e3 * ours:9.3f} ms{ratios}")
