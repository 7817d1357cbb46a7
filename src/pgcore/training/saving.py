"""When a run may be written to a file, and when it may go on from one."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TypeAlias

from numpy.typing import ArrayLike

from .._base import checks as check
from .._base import files
from .._base.seeds import Seed, draw_keys
from .._base.settings import first_difference
from ..methods import Method
from ..methods.default import recommend
from ..simulation import Task
from . import format_1, format_2
from .curve import EVALUATE, Curve, Evaluate
from .log import UNKNOWN, digest
from .run import Run

Location: TypeAlias = str | os.PathLike[str]


def save(run: Run, path: Location, overwrite: bool = False) -> None:
    held = run.file if run.file and run.file.target == Path(path).resolve() else None
    with run.lock, nullcontext(held) if held else closing(files.RunFile(path)) as file:
        try:
            run.catch_up()
        finally:  # θ matters more than a point of the curve
            arrays = format_2.to_arrays(run)
            file.replace(arrays, lambda: None if overwrite else _require_own(path, run))
    before, run.first_attributes = run.first_attributes, run.attributes()
    for name in (name for name, x in before.items() if run.first_attributes.get(name, x) != x):
        raise TypeError(
            f"{name[1:]} changed while learning, and the saved run cannot hold that. Keep it in a "
            "method's state or a step's memory; an estimator can ask for episodes.earlier."
        )


@contextmanager
def holding(run: Run, path: Location | None) -> Iterator[None]:
    """No other thread changes the run meanwhile, and once it is saved no other run the file."""
    with run.turn, nullcontext() if path is None else closing(files.RunFile(path)) as file:
        outer, run.file = run.file, file or run.file
        try:
            yield
        finally:
            run.file = outer


def open_run(path: Location) -> files.Saved:
    found = files.load(path)
    if "agent" in found.arrays:
        raise ValueError(f"{found.path} holds an agent and not a run; open it with Agent.load.")
    return found


def recommended_for(task: Task, found: files.Saved) -> Method:
    """The form of the default that a saved run had."""
    saved = format_1.upgraded(found) if found.version == 1 else found
    evaluated = str(saved.take("curve", "U")) != "training"
    return recommend(task, evaluated, format_2.read_settings(saved).get("method"))


def load(run: Run, found: files.Saved, evaluate: Evaluate, check_settings: bool) -> None:
    """Into a new run, which has the task and the method."""
    old = found.version == 1
    saved = format_1.upgraded(found) if old else found
    then = format_2.read_settings(saved)
    if not saved.integers("told", ("told",)).size:
        then.pop("estimator.rollouts", None)
    difference = first_difference(then, format_2.settings_of(run))
    difference = difference or (format_1.first_difference(found, run.task) if old else None)
    if difference and check_settings:
        raise ValueError(
            f"{saved.path} holds a run in which {difference}. To keep its parameters, start a new "
            "run with theta=numpy.load(path)['theta']. If the problem is the same nonetheless, use "
            "Learner.load with check_settings=False."
        )
    kind = str(saved.take("curve", "U"))
    if kind not in (*EVALUATE, "function"):
        raise saved.damaged("curve")
    curve = Curve(run.task, EVALUATE.get(kind) if evaluate is None else evaluate)
    if curve.kind != kind:
        needed = EVALUATE.get(kind, "that function")
        raise ValueError(f"evaluate must be {needed}, as for the curve in {saved.path}.")
    format_2.read_into(run, saved, curve)
    if old:
        format_1.tell_again(found, run)
    if run.task.environment.opaque:
        run.loaded = run.now._replace(told=dict(run.now.told))
    run.task.environment.restore(run.now.carried)


def require_same_start(run: Run, path: Location, theta: ArrayLike | None, rng: Seed) -> None:
    """On resuming, those that are given must be the run's own."""
    if rng is not None and int(draw_keys(rng, 1)[0]) != run.key:
        raise ValueError(
            f"{path} holds a run with another rng. Give each seed its own file, or leave out "
            "rng to go on with that run."
        )
    start = None if theta is None else check.parameters(theta, run.task.n_parameters)
    if start is not None and run.log.history[0] not in (UNKNOWN, digest(run.key, start)):
        raise ValueError(
            f"{path} holds a run that started from another theta. Give the new run its own "
            "file, or give that run's theta to go on with it."
        )


def _require_own(path: Location, run: Run) -> None:
    """Raise unless the file holds an earlier state of the run, and no episode that it lacks."""
    try:
        saved = open_run(path)
        saved = format_1.upgraded(saved) if saved.version == 1 else saved
        theirs = format_2.read_history(saved)
        earlier = theirs[-1:] == run.log.history[len(theirs) - 1 : len(theirs)]
        if earlier and format_2.told_checksums(saved) <= run.heard:
            return
        reason = f"{saved.path} holds another run, or more of this one."
    except ValueError as error:
        reason = str(error)
    raise FileExistsError(
        f"{reason} Save elsewhere, or replace it with save(path, overwrite=True)."
    )
