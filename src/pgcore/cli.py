"""The `pgcore` command."""

import argparse
import inspect
import io
import itertools
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np

from . import __version__
from ._base import checks as check
from ._base.plotting import require_matplotlib
from ._base.threads import available_cores
from ._kernels import BUILD, SUPPORTED_BUILDS
from .analysis.comparison import compare
from .analysis.gait import animate_gait
from .analysis.ready import PLANS
from .environments import Swimmer

OUTPUTS = "curves.csv", "curves.png", "gait.gif"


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
    add("--noisy", action="store_true", help="show J(θ), with the policy's noise")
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
    files = [options.out / name for name in OUTPUTS[: 2 + options.animate]]
    check_writable(options.out, files)

    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Interrupted"
        )  # `main` says so, once the files are written
        study = compare(
            task, plan.methods, evaluate="noisy" if options.noisy else True,
            trials=options.trials, episodes=episodes, rng=seed, workers=options.workers,
        )  # fmt: skip
    print(f"{study.label}, as mean ± standard deviation over {options.trials} trials\n{study}")
    study.to_csv(table := io.StringIO())
    keep_earlier_study(options.out, table.getvalue().encode())
    files[0].write_bytes(table.getvalue().encode())

    import matplotlib.pyplot as plt

    plt.switch_backend("agg")  # there may be no screen
    study.plot()
    plt.savefig(files[1], dpi=130)
    finals = np.concatenate([returns[:, -1] for returns in study.returns.values()])
    if options.animate and not (study.interrupted or np.isnan(finals).all()):
        best = np.concatenate(list(study.theta.values()))[np.nanargmax(finals)]
        animate_gait(task, best).save(files[2], "pillow", dpi=80)
    plt.close("all")
    print("Wrote", ", ".join(str(file) for file in files if file.exists()))
    if study.interrupted:
        raise KeyboardInterrupt


def keep_earlier_study(folder: Path, table: bytes) -> None:
    """If the folder holds other curves, move them and their pictures to a folder within."""
    curves = folder / OUTPUTS[0]
    if not curves.exists() or curves.read_bytes() == table:
        return
    earlier = next(x for n in itertools.count(1) if not (x := folder / f"earlier-{n}").exists())
    earlier.mkdir()
    for name in OUTPUTS:
        if (folder / name).exists():
            (folder / name).rename(earlier / name)
    print(f"Moved the earlier study to {earlier}")


def check_writable(folder: Path, files: list[Path]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        for file in filter(Path.exists, files):
            file.open("a").close()
    except OSError as error:
        raise OSError(f"cannot write to --out {folder}: {error}") from None
