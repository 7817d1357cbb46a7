"""The `pgcore` command."""

import argparse
import inspect
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from . import __version__
from . import _checks as check
from ._kernels import BUILD, SUPPORTED_BUILDS
from ._plotting import require_matplotlib
from ._threads import available_cores
from .comparison import compare
from .environments import Swimmer
from .gait import animate_gait
from .studies import PLANS


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pgcore: error: {message}\n")


def parser() -> Parser:
    root = Parser(prog="pgcore", description="Fast policy-gradient learning.")
    commands = root.add_subparsers(required=True, dest="command")
    commands.add_parser("info", help="show the version, the build in use and the cores")
    about = "compare policy-gradient methods; write curves.csv and curves.png"
    add = commands.add_parser("compare", help=about, description=about).add_argument
    add("--out", type=Path, default="results", metavar="DIR", help="output folder (%(default)s)")
    add("--task", choices=PLANS, default="swimmer", metavar="NAME", help=" | ".join(PLANS))
    add("--links", type=int, help="links of a swimmer")
    add("--sigma", type=float, help="the noise of a Gaussian policy")
    add("--trials", type=int, default=10, help="trials of each method (%(default)s)")
    add("--episodes", type=int, help="episodes in each trial")
    add("--seed", type=int, default=0, help="seed of the whole study (%(default)s)")
    add("--workers", type=int, help="threads (all cores)")
    add("--animate", action="store_true", help="also write gait.gif, a swimmer's best gait")
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        if options.command == "info":
            show_info()
        else:
            run_study(options)
    except (ValueError, ArithmeticError, OSError, ImportError, MemoryError) as error:
        print(f"pgcore: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pgcore: interrupted", file=sys.stderr)
        return 130
    return 0


def show_info() -> None:
    print(f"pgcore {__version__}")
    print(f"build: {BUILD} (this processor runs {', '.join(SUPPORTED_BUILDS)})")
    print(f"cores: {available_cores()}")


def run_study(options: argparse.Namespace) -> None:
    plan = PLANS[options.task]
    given = {name: x for name in ("links", "sigma") if (x := getattr(options, name)) is not None}
    for name in given.keys() - inspect.signature(plan.task).parameters:
        raise ValueError(f"--{name} does not apply to the task {options.task}.")
    task = plan.task(**given)
    if options.animate and not isinstance(task.environment, Swimmer):
        raise ValueError(f"--animate needs a swimmer, not the task {options.task}.")
    episodes = plan.episodes if options.episodes is None else options.episodes
    seed = check.integer("seed", options.seed, 0, 2**64 - 1)
    require_matplotlib()
    files = [options.out / name for name in ["curves.csv", "curves.png"]]
    files += [options.out / "gait.gif"] * options.animate
    check_writable(options.out, files)

    study = compare(
        task, plan.methods,
        trials=options.trials, episodes=episodes, rng=seed, workers=options.workers,
    )  # fmt: skip
    study.to_csv(files[0])
    print(f"Return, as mean ± standard deviation over {options.trials} trials\n{study}")

    import matplotlib.pyplot as plt

    plt.switch_backend("agg")  # there may be no screen
    study.plot()
    plt.savefig(files[1], dpi=130)
    if options.animate:
        thetas = np.concatenate(list(study.theta.values()))
        animate_gait(task, thetas[task.evaluate(thetas).argmax()]).save(files[2], "pillow", dpi=80)
    plt.close("all")
    print("Wrote", ", ".join(map(str, files)))


def check_writable(folder: Path, files: list[Path]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        for file in filter(Path.exists, files):
            file.open("a").close()
    except OSError as error:
        raise OSError(f"cannot write to --out {folder}: {error}") from None
