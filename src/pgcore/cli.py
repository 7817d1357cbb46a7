"""The `pgcore` command."""

import argparse
import csv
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
from .methods import PPO
from .simulation import Task
from .training.learner import Learner
from .training.learning import learn

OUTPUTS = "curves.csv", "curves.png", "gait.gif"
TRAINED = "run.npz", "agent.npz", "log.csv", "curve.png"
USUAL_STEPS = 100_000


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

    about = (
        "learn a Gymnasium task; write agent.npz, log.csv and curve.png, and resume from run.npz"
    )
    add = commands.add_parser("train", help=about, description=about).add_argument
    add("name", metavar="NAME", help="as registered with Gymnasium, such as Hopper-v5")
    add("--out", type=Path, default="results", metavar="DIR", help="output folder (%(default)s)")
    add("--steps", type=int, help=f"steps in all ({USUAL_STEPS:,}, without another budget)")
    add("--episodes", type=int, help="episodes in all")
    add("--seconds", type=float, help="seconds in all")
    add("--ppo", action="store_true", help="use PPO, not the recommended method")
    add("--seed", type=int, help="seed of the run (0, or that of the run to resume)")
    add("--workers", type=int, help="threads (all cores)")
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        if options.command == "info":
            show_info()
        elif options.command == "train":
            train(options)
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


def train(options: argparse.Namespace) -> None:
    require_matplotlib()
    task, files = Task(options.name), [options.out / name for name in TRAINED]
    check_writable(options.out, files)
    run_file, agent_file, log_file, curve_file = files
    if not run_file.exists() and (left := next(filter(Path.exists, files), None)):
        raise FileExistsError(
            f"{left} exists without its run.npz; move it, or choose another --out."
        )
    budget = {name: getattr(options, name) for name in ("steps", "episodes", "seconds")}
    if all(limit is None for limit in budget.values()):
        budget["steps"] = USUAL_STEPS
    seed = 0 if options.seed is None and not run_file.exists() else options.seed

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `main` tells of Ctrl-C
        run = learn(
            task, PPO() if options.ppo else None, **budget, rng=seed, progress=True,
            save=run_file, resume=True, workers=options.workers,
        )  # fmt: skip
    run.agent.save(agent_file)
    with log_file.open("w", encoding="utf-8", newline="") as file:
        rows = zip(*(column.tolist() for column in run.log.values()), strict=True)
        csv.writer(file).writerows([list(run.log), *rows])
    draw_training(run, options.name, curve_file)
    if not run.interrupted:
        earned = task.evaluate(run.agent.theta)
        print(f"The agent earns {earned:.5g}, as the mean of {task.evaluations} new episodes.")
    print("Wrote", ", ".join(map(str, files)))
    if run.interrupted:
        raise KeyboardInterrupt


def draw_training(run: Learner, title: str, file: Path) -> None:
    from matplotlib.figure import Figure  # without pyplot, which may look for a screen

    figure = Figure(layout="constrained")
    ax = run.plot(figure.subplots(), x="steps")
    ax.lines[0].set(label="Episodes while learning", linewidth=0.7, alpha=0.6)
    if "best" in run.log:
        ax.plot(run.log["steps"], run.log["best"], label="The agent, in its trials")
        ax.legend()
    ax.set_title(title, parse_math=False)
    ax.set_ylabel("Return")
    figure.savefig(file, dpi=130)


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
