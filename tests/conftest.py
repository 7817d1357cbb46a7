import os
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import pgcore as pg

matplotlib.use("agg")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def task():
    return pg.tasks.swimmer()


@pytest.fixture
def theta():
    return np.random.default_rng(0).uniform(-2, 2, 12)


@pytest.fixture
def python():
    """Run a script in a new interpreter and return what it prints."""

    def run(script, **environment):
        done = subprocess.run(
            [sys.executable, "-c", script],
            capture_output=True,
            text=True,
            timeout=120,
            env=os.environ | environment,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
