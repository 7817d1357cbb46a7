import runpy
import sysconfig
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def regulator_is_near_optimal(example, theta):
    learned, best = example["task"].evaluate([theta, example["best"]])
    return learned > 1.01 * best


GOALS = {
    "catch_reinforce": lambda example, theta: example["win_rate"](theta) > 0.95,
    "cart_pole_softmax": lambda example, theta: example["task"].evaluate(theta) >= 475,
    "pendulum_network": lambda example, theta: example["task"].evaluate(theta) >= -200,
    "regulator_linear": regulator_is_near_optimal,
    "arm_imitation": lambda example, theta: np.less(
        example["misses"](theta), [0.01, 0.01, 0.1]
    ).all(),
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda script: script.stem)
def test_examples_run(script, tmp_path, python):
    folders = map(Path, sysconfig.get_config_vars("LIBDIR", "LIBPL"))
    library = f"libpython{sysconfig.get_config_var('LDVERSION')}.*"
    if script.stem == "c_host" and not any(any(folder.glob(library)) for folder in folders):
        pytest.skip("this Python comes without a library to embed")
    code = f"import os, runpy; os.chdir({str(tmp_path)!r})\n"
    code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    assert python(code, MPLBACKEND="agg")


@pytest.mark.parametrize("name", GOALS)
def test_examples_reach_their_goal_on_nine_of_ten_seeds(name):
    example = runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert sum(GOALS[name](example, example["train"](seed)) for seed in range(10)) >= 9
