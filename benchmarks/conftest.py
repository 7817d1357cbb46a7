"""Print how pgcore compares within each job, the worst first."""

from collections import defaultdict

import pytest

from pgcore._base.threads import available_cores
from pgcore._kernels import BUILD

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
    ours = {job: times.pop("pgcore") for job, times in seconds.items() if "pgcore" in times}
    for job in sorted(ours, key=lambda job: min(seconds[job].values(), default=0) / ours[job]):
        ratios = "".join(f"{name:>11} {t / ours[job]:6.2f}×" for name, t in seconds[job].items())
        terminalreporter.write_line(f"{job:<46}{1e3 * ours[job]:9.3f} ms{ratios}")
