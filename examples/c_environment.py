"""Compile c_environment.c against pgcore's header, and learn on it."""

import ctypes
import subprocess
from pathlib import Path

import pgcore as pg

source = Path(__file__).with_suffix(".c")
subprocess.run(
    ["cc", "-O2", "-shared", "-fPIC", f"-I{pg.get_include()}", source, "-o", "cart.so"], check=True
)
cart = pg.NativeEnvironment.from_table(
    ctypes.c_int.in_dll(ctypes.CDLL(Path("cart.so").resolve()), "cart")
)
task = pg.Task(cart, pg.LinearGaussian(2, 1), horizon=50)

if __name__ == "__main__":
    run = pg.learn(task, pg.PolicyGradientTheorem(100), pg.Adam(0.1), episodes=10_000, rng=0)
    print(f"Return {run.returns[0]:.1f} before, {run.returns[-1]:.1f} after")
    assert run.returns[-1] > 45
