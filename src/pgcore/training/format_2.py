"""A run as the named arrays of a saved file. The kernels trust their input, so all are checked."""

import json
from typing import Any

import numpy as np

from .._base import checks as check
from .._base.files import Saved
from .._base.settings import Settings, describe
from ..environments.base import Carried
from ..episodes import Columns, Episodes
from ..methods.base import State, Witness
from ..simulation import Proposal, Task
from .curve import Curve
from .log import COMMON, Log
from .requests import checksum
from .run import Progress, Repeat, Run


def settings_of(run: Run) -> Settings:
    """All that the remembered returns depend on, as far as it can be seen."""
    return run.method.description() | describe("task", run.task.settings())


def to_arrays(run: Run) -> dict[str, Any]:
    now, (episodes, returns) = run.now, run.log.points()
    told, state = dict(now.told), dict(now.state)
    arrays = {
        "settings": json.dumps(settings_of(run)),
        "key": np.uint64(run.key),
        "theta": state.pop("theta"),
        "curve": run.log.curve.kind,
        "episodes": episodes,
        "returns": returns,
        "history": np.array(run.log.history, np.uint32),
        "told": np.array(sorted(told), np.int64),
        "heard": np.array(sorted(run.heard), np.uint32),
    }
    groups = {"log": run.log.rows(), "state": state, "environment": now.carried}
    groups |= {f"told/{i}": columns for i, columns in told.items()}
    for name in [name for name, value in state.items() if isinstance(value, Episodes)]:
        batch = state.pop(name)
        own = {"theta": batch.theta, "explore": batch.explore, "paired": batch.paired}
        groups[f"episodes/{name}"] = batch.columns() | own
    if now.repeat:
        (proposal, mean_return, tolerance), key, groups["witness_environment"] = now.repeat
        own = {"mean_return": mean_return, "tolerance": tolerance, "key": np.uint64(key)}
        groups["witness"] = vars(proposal) | own
    return arrays | {f"{group}/{k}": x for group, named in groups.items() for k, x in named.items()}


def read_settings(saved: Saved) -> Settings:
    try:
        settings = json.loads(str(saved.take("settings", "U")))
    except (json.JSONDecodeError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        raise saved.damaged("settings")
    return settings


def read_history(saved: Saved) -> list[int]:
    history: list[int] = saved.integers("history", ("rows",)).tolist()
    if not history or max(history) >= 2**32:
        raise saved.damaged("history")
    return history


def told_checksums(saved: Saved) -> set[int]:
    updates, told = len(read_history(saved)) - 1, saved.integers("told", ("told",)).tolist()
    rewards = (saved.floats(f"told/{i}/rewards", (f"steps {i}",)) for i in told)
    return {checksum(updates, i, x) for i, x in zip(told, rewards, strict=True)}


def read_into(run: Run, saved: Saved, curve: Curve) -> None:
    task, history = run.task, read_history(saved)
    rows: Columns = {"episodes": saved.integers("log/episodes", ("rows",))}
    for name in *COMMON, *["evaluation"] * curve.evaluated, *saved.names_after("log/"):
        if name not in rows:
            rows[name] = saved.take(f"log/{name}", "f", ("rows",)).astype(float)
    theta = task.loop.clip(saved.floats("theta", (task.n_parameters,)))
    told = saved.integers("told", ("told",)).tolist()
    run.key, run.log = int(saved.take("key", "u")), Log(curve, rows, history)
    run.heard = {*saved.integers("heard", ("heard",)).tolist(), *told_checksums(saved)}
    first_state = {} if history[1:] else run.method.init(task, theta)  # which format 1 left out
    run.now = Progress(
        state=first_state | _state(saved, run, bool(history[1:])) | {"theta": theta},
        carried=_arrays(saved, "environment/"),
        told={i: _columns(saved, task, f"told/{i}/") for i in told},
        repeat=_repeat(saved, task) if saved.names_after("witness/") else None,
        updates=len(history) - 1,
        episodes=int(rows["episodes"][-1]),
        steps=int(np.nan_to_num(rows["steps"][-1]).clip(0, 2**62)),  # format 1 kept no count
    )
    if told and max(told) >= run.next_size():
        raise saved.damaged("told")


def _arrays(saved: Saved, prefix: str) -> Carried:
    return {name: saved.take(prefix + name, "fiub", None) for name in saved.names_after(prefix)}


def _state(saved: Saved, run: Run, updated: bool) -> State:
    arrays = _arrays(saved, "state/")
    for name, shape in run.method.state_shapes(run.task).items() if updated else ():
        array = saved.take(f"state/{name}", "fiub", shape)
        unbeaten = shape == () and array == -np.inf  # a best return so far
        if not (unbeaten or check.all_finite(array)):
            raise saved.damaged(f"state/{name}")
    state: State = {name: x if x.ndim else x.item() for name, x in arrays.items()}
    for name in dict.fromkeys(x.partition("/")[0] for x in saved.names_after("episodes/")):
        prefix, task = f"episodes/{name}/", run.task
        theta = saved.floats(f"{prefix}theta", (task.n_parameters,))
        flags = {x: bool(saved.take(prefix + x, "b")) for x in ("explore", "paired")}
        state[name] = task.loop.episodes(_columns(saved, task, prefix), theta, **flags)
    return state


def _columns(saved: Saved, task: Task, prefix: str) -> Columns:
    lengths = saved.integers(f"{prefix}lengths", (prefix,))
    if not len(lengths) or lengths.min() < 1 or lengths.max() > check.MAX_HORIZON:
        raise saved.damaged(f"{prefix}lengths")
    n, steps, seen = len(lengths), int(lengths.sum()), task.environment.observed
    columns: Columns = {"lengths": lengths}
    present, d = {"rewards", *saved.names_after(prefix)}, task.n_parameters
    shapes = {"rewards": (steps,), "log_probabilities": (steps,)}
    for name, shape in (shapes | {"observations": (steps, seen), "thetas": (n, d)}).items():
        columns |= {name: saved.floats(prefix + name, shape)} if name in present else {}
    if "terminated" in present:
        columns["terminated"] = saved.take(f"{prefix}terminated", "b", (n,))
    if "final_observations" in present:  # NaN where one was not told
        final = saved.take(f"{prefix}final_observations", "f", (n, seen))
        columns["final_observations"] = final.astype(float)
    if "actions" in present:
        actions = saved.take(f"{prefix}actions", "fiu", None)
        try:
            columns["actions"] = np.array(task.policy.distribution.space.checked(actions, (steps,)))
        except ValueError:
            raise saved.damaged(f"{prefix}actions") from None
    return columns


def _repeat(saved: Saved, task: Task) -> Repeat:
    theta = saved.take("witness/theta", "f", None)
    episodes = int(saved.integers("witness/episodes"))
    flags = {name: bool(saved.take(f"witness/{name}", "b")) for name in ("explore", "paired")}
    flags["every_step"] = bool(saved.take("witness/every_step", "b"))
    spread, mean_return, tolerance = (
        float(saved.floats(f"witness/{name}")) for name in ("spread", "mean_return", "tolerance")
    )
    try:
        theta = check.parameters(theta, task.n_parameters, many=True)
        proposal = Proposal(theta, episodes, spread=spread, **flags)
    except ValueError:
        raise saved.damaged("witness/*") from None
    key, carried = int(saved.take("witness/key", "u")), _arrays(saved, "witness_environment/")
    return Repeat(Witness(proposal, mean_return, tolerance), key, carried)
