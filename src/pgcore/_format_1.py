"""Opens the files of release 0.1.0, whose state went by position and whose settings were fewer."""

import json
import zlib
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from ._files import Saved
from ._settings import arguments_of
from ._settings import first_difference as differing_setting
from ._snapshots import UNKNOWN, digest, read
from .methods import Method, Position
from .task import Task

MEMORY = {
    "Adam": "step.mean step.square",
    "Search": "centre aim points rewards radius noise value first_value promise stalls climbs "
    "best_value best_radius",
    "ActorCritic": "best_theta returns updates largest_advantage setbacks best best_error lengths "
    "final_states continuing states actions rewards log_probabilities",
    "MonteCarloControl": "q visits",
    "ActiveADP": "counts played",
}
TOLD = "rewards", "noise", "states", "terminated"


def upgraded(old: Saved) -> Saved:
    """The same run in format 2, as far as that can be told without its task."""
    updates, episodes, evaluated = old.integers("counters", (3,)).tolist()
    if updates > min(episodes, 10**9):
        raise old.damaged("counters")
    key, theta = int(old.take("key", "u")), old.floats("theta", ("parameters",))
    history = np.full(updates + 1, UNKNOWN, np.uint32)
    history[-1] = digest(key, theta)
    arrays = {name: old.take(name, "fiu", None) for name in ("key", "episodes", "returns", "told")}
    arrays |= {"theta": theta, "history": history, "episodes_used": np.array(episodes)}
    arrays["curve"] = np.array("noise-free" if evaluated else "training")

    parts = old.take("parts", "U", ("parts",)).tolist()
    if len(parts) < 4:
        raise old.damaged("parts")
    arrays["settings"] = np.array(
        json.dumps({"method": ", ".join(parts[3:]), "task.policy": parts[0]})
    )
    names = MEMORY.get(parts[-1], "").split()
    for i in range(max(len(old.names_after("memory_")), len(names) if updates else 0)):
        name = names[i] if i < len(names) else f"step.{i}"
        arrays[f"memory/{name}"] = old.take(f"memory_{i}", "fiub", None)
    for i in old.integers("told", ("told",)).tolist():
        arrays |= {f"told/{i}/{name}": old.take(f"told_{i}_{name}", "fb", None) for name in TOLD}

    best = arrays.get("memory/best_value", np.empty(0))
    if best.shape == () and np.isfinite(best):
        witness = {"thetas": theta[None], "explore": False, "key": arrays["key"]}
        witness |= {"mean_return": best, "tolerance": 0.0}
        arrays |= {f"witness/{name}": np.array(x) for name, x in witness.items()}
    return Saved(old.path, arrays)


def first_difference(old: Saved, task: Task) -> str | None:
    """Between the task and what format 1 recorded of its own."""
    parameters, horizon = old.take("parts", "U", ("parts",)).tolist()[1:3]
    if parameters != f"{task.n_parameters} parameters":
        return f"the policy had {parameters}, not {task.n_parameters}"
    # A horizon could then exceed Gymnasium's time limit, which is now refused.
    limit = getattr(task.environment, "_time_limit", None)
    steps = horizon.removeprefix("horizon ")
    if not steps.isdecimal():
        raise old.damaged("parts")
    if task.horizon not in (int(steps), min(int(steps), limit or int(steps))):
        return f"task.horizon was {steps}, not {task.horizon}"
    then, now = dict(old.take("settings", "U", ("settings", 2)).tolist()), _settings(task, "task")
    del now["task.horizon"], now["task.evaluations"]
    return differing_setting(then, now)


def add_told_parameters(saved: Saved, task: Task, method: Method) -> None:
    """Format 1 drew them again from the key. Perturbations were not yet clipped to the bounds."""
    told = saved.integers("told", ("told",)).tolist()
    run = read(Saved(saved.path, saved.arrays | {"told": np.empty(0, np.int64)}), task, method)
    theta, memory, updates = run.state.theta, run.state.memory, run.state.updates
    thetas, _ = method.propose(Position(task, theta, memory, updates, (run.key + updates) % 2**64))
    saved.arrays |= {f"told/{i}/theta": thetas[i] for i in told if i < len(thetas)}


def _settings(part: Any, name: str) -> dict[str, str]:
    if is_dataclass(part):
        named = (_settings(x, f"{name}.{own}") for own, x in arguments_of(part).items())
        return {key: text for settings in named for key, text in settings.items()}
    if hasattr(part, "_settings"):  # an environment that format 1 did not look into
        return {}
    if name == "task.bounds" and part is not None:
        part = np.broadcast_arrays(*part)
    numbers = np.ravel(np.asarray(() if part is None else part, np.float64))
    if len(numbers) <= 8:
        return {name: " ".join(f"{x:.7g}" for x in numbers) or "None"}
    rounded = numbers.clip(-1e38, 1e38).astype("<f4")
    return {name: f"numbers with CRC {zlib.crc32(rounded.tobytes()):08x}"}
