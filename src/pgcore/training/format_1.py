"""Opens the files of release 0.1.0, whose state went by position and whose settings were fewer."""

import json
import zlib
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from .._base.files import Saved
from .._base.settings import constants_of
from .._base.settings import first_difference as differing_setting
from ..environments.spaces import Discrete
from ..simulation import Task
from .log import UNKNOWN, digest
from .requests import make_requests
from .run import Run

MEMORY = {
    "Adam": "step.mean step.square",
    "Search": "centre aim points rewards radius noise value first_value promise stalls climbs "
    "best_value best_radius",
    "ActorCritic": "best_theta returns updates largest_advantage setbacks best best_error",
    "MonteCarloControl": "q visits",
    "ActiveADP": "counts played",
}
MOST_MISSING = 1000
WINDOW = "lengths final_observations terminated observations actions rewards log_probabilities"


def upgraded(old: Saved) -> Saved:
    """The same run in format 2. Its told episodes have only their rewards, until `tell_again`."""
    updates, episodes, evaluated = old.integers("counters", (3,)).tolist()
    key, theta = int(old.take("key", "u")), old.floats("theta", ("parameters",))
    parts = old.take("parts", "U", ("parts",)).tolist()
    if len(parts) < 4:
        raise old.damaged("parts")
    arrays = _log(old, updates, episodes, bool(evaluated)) | _state(old, parts, updates)
    arrays |= {
        "settings": json.dumps({"method": ", ".join(parts[3:]), "task.policy": parts[0]}),
        "key": np.uint64(key),
        "theta": theta,
        "curve": "noise-free" if evaluated else "training",
        "history": [UNKNOWN] * updates + [digest(key, theta)],
        "told": old.integers("told", ("told",)),
        "heard": np.empty(0, np.int64),
    }
    for i in arrays["told"]:
        rewards = old.floats(f"told_{i}_rewards", (f"steps {i}",))
        episode = {"rewards": rewards, "lengths": [len(rewards)], "terminated": [False]}
        arrays |= {f"told/{i}/{name}": x for name, x in episode.items()}
    best = arrays.get("state/best_value", np.empty(0))
    if best.shape == () and np.isfinite(best):
        witness = {"theta": theta[None], "episodes": 1, "explore": False, "paired": False}
        witness |= {"every_step": False}
        witness |= {"spread": 0.0, "mean_return": best, "tolerance": 0.0, "key": arrays["key"]}
        arrays |= {f"witness/{name}": x for name, x in witness.items()}
    return Saved(old.path, {name: np.asarray(x) for name, x in arrays.items()})


def _log(old: Saved, updates: int, episodes: int, evaluated: bool) -> dict[str, Any]:
    """Only the curve was kept, and it may lack the points that had yet to be evaluated."""
    points, first = old.integers("episodes", ("points",)), int(not evaluated)
    if not 0 <= updates + 1 - first - len(points) <= MOST_MISSING or updates > episodes:
        raise old.damaged("counters")
    log = {
        name: np.full(updates + 1, np.nan) for name in ("steps", "seconds", "return", "evaluation")
    }
    known = first + np.arange(len(points))
    log["evaluation" if evaluated else "return"][known] = old.take("returns", "f", points.shape)
    used = np.interp(np.arange(updates + 1), [0, *known, updates], [0, *points, episodes])
    log["episodes"] = used.astype(np.int64)
    return {f"log/{name}": x for name, x in log.items() if evaluated or name != "evaluation"}


def _state(old: Saved, parts: list[str], updates: int) -> dict[str, Any]:
    if not updates:
        return {}
    names = MEMORY.get(parts[-1], "").split()
    names = names or [f"step.{i}" for i in range(len(old.names_after("memory_")))]
    state = {f"state/{name}": old.take(f"memory_{i}", "fiub", None) for i, name in enumerate(names)}
    if parts[-1] == "ActorCritic":
        places = enumerate(WINDOW.split(), len(names))
        window: dict[str, Any] = {name: old.take(f"memory_{i}", "fiub", None) for i, name in places}
        window["terminated"] = window["terminated"] == 0  # it kept the opposite
        window["lengths"] = window["lengths"].astype(np.int64)
        window |= {"theta": old.take("theta", "f", None), "explore": True, "paired": False}
        state["state/latest"] = window["theta"]
        state |= {f"episodes/window/{name}": x for name, x in window.items()}
    return ({"state/updates": updates} if parts[4:] else {}) | state


def first_difference(old: Saved, task: Task) -> str | None:
    """Between the task and what format 1 recorded of its own."""
    parameters, horizon = old.take("parts", "U", ("parts",)).tolist()[1:3]
    if parameters != f"{task.n_parameters} parameters":
        return f"the policy had {parameters}, not {task.n_parameters}"
    # A horizon could then exceed Gymnasium's time limit, which is now refused.
    limit = getattr(task.environment, "time_limit", None)
    steps = horizon.removeprefix("horizon ")
    if not steps.isdecimal():
        raise old.damaged("parts")
    if task.horizon not in (int(steps), min(int(steps), limit or int(steps))):
        return f"task.horizon was {steps}, not {task.horizon}"
    then, now = dict(old.take("settings", "U", ("settings", 2)).tolist()), _settings(task, "task")
    del now["task.horizon"], now["task.evaluations"]
    return differing_setting(then, now)


def tell_again(old: Saved, run: Run) -> None:
    """Format 1 kept each told episode's noise, and drew its parameters again, without bounds."""
    if not run.now.told:
        return
    loop, proposal, key = run.task.loop, run.proposal(), run.next_key
    thetas = proposal.parameters(loop.policy.n_weights, key, each=True)
    requests = make_requests(loop, thetas, proposal.explore, key, run.now.state["theta"])
    for i, episode in run.now.told.items():
        request, steps = requests[i], len(episode["rewards"])
        noise = old.floats(f"told_{i}_noise", (steps, loop.policy.outputs))
        seen = old.floats(f"told_{i}_states", (f"seen {i}", loop.environment.observed))
        actions = None
        if proposal.explore and isinstance(space := loop.policy.distribution.space, Discrete):
            actions = space.start + noise.argmax(axis=1)
        elif proposal.explore:
            request.noise[:steps] = noise
        states = seen[:steps] if len(seen) else None
        final = seen[steps] if len(seen) > steps else None
        ended = bool(old.take(f"told_{i}_terminated", "b"))
        run.now.told[i] = request.episode(episode["rewards"], states, actions, final, ended)


def _settings(part: Any, name: str) -> dict[str, str]:
    if is_dataclass(part):
        named = (_settings(x, f"{name}.{own}") for own, x in constants_of(part).items())
        return {key: text for settings in named for key, text in settings.items()}
    if hasattr(part, "settings"):  # an environment that format 1 did not look into
        return {}
    if name == "task.bounds" and part is not None:
        part = np.broadcast_arrays(*part)
    numbers = np.ravel(np.asarray(() if part is None else part, np.float64))
    if len(numbers) <= 8:
        return {name: " ".join(f"{x:.7g}" for x in numbers) or "None"}
    rounded = numbers.clip(-1e38, 1e38).astype("<f4")
    return {name: f"numbers with CRC {zlib.crc32(rounded.tobytes()):08x}"}
