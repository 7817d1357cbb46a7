"""A learner's whole state, as the named arrays of a saved file."""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _checks as check
from ._checks import Array, Indices
from ._curve import LABELS
from ._files import Saved
from ._settings import Settings, describe
from .asking import Report
from .environments.base import Carried
from .methods import Memory, Method, Witness
from .task import Task

UNKNOWN = 0  # in a history


class State(NamedTuple):
    """All that the next update depends on."""

    theta: Array
    memory: Memory
    carried: Carried
    told: dict[int, Report]
    witness: Witness | None = None
    updates: int = 0
    episodes: int = 0


class Snapshot(NamedTuple):
    settings: Settings
    key: int
    state: State
    history: Sequence[int]  # a `digest` of the start, and of each update
    curve_kind: str
    curve: tuple[Indices, Array]


def digest(before: int, theta: Array, mean_return: float = 0.0) -> int:
    """A checksum of a run so far, by which a learner knows its own earlier states."""
    return zlib.crc32(theta.data, zlib.crc32(struct.pack("<Qd", before, mean_return)))


def settings_of(task: Task, method: Method) -> Settings:
    """All that the remembered returns depend on, as far as it can be seen."""
    bounds = None if task.bounds is None else np.array(np.broadcast_arrays(*task.bounds))
    if bounds is not None and bounds.ndim > 1 and (bounds == bounds[:, :1]).all():
        bounds = bounds[:, 0]
    parts = {name: getattr(task, name) for name in ("policy", "environment", "horizon", "discount")}
    return method.settings() | describe("task", parts | {"bounds": bounds})


def to_arrays(snapshot: Snapshot) -> dict[str, Any]:
    settings, key, state, history, curve_kind, (episodes, returns) = snapshot
    arrays = {
        "settings": np.array(json.dumps(settings)),
        "key": np.uint64(key),
        "history": np.array(history, np.uint32),
        "episodes_used": np.int64(state.episodes),
        "theta": state.theta,
        "curve": np.array(curve_kind),
        "episodes": episodes,
        "returns": returns,
        "told": np.array(sorted(state.told), np.int64),
    }
    groups: dict[str, dict[str, Any]] = {"memory": state.memory, "environment": state.carried}
    groups |= {f"told/{i}": report._asdict() for i, report in state.told.items()}
    if state.witness is not None:
        groups["witness"] = state.witness._asdict() | {"key": np.uint64(state.witness.key)}
    for group, named in groups.items():
        arrays |= {f"{group}/{name}": _numbers(name, x) for name, x in named.items()}
    return arrays


def read_settings(saved: Saved) -> Settings:
    try:
        settings = json.loads(str(saved.take("settings", "U")))
    except (json.JSONDecodeError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        raise saved.damaged("settings")
    return settings


def read(saved: Saved, task: Task, method: Method) -> Snapshot:
    """The kernels trust their input, so every array is checked."""
    history, episodes = saved.integers("history", ("states",)), int(saved.integers("episodes_used"))
    if not 1 <= len(history) <= episodes + 1 or history.max() >= 2**32:
        raise saved.damaged("history")
    told = saved.integers("told", ("told",)).tolist()
    if any(i >= method.rollouts(task) for i in told):
        raise saved.damaged("told")
    if (curve_kind := str(saved.take("curve", "U"))) not in (*LABELS, "function"):
        raise saved.damaged("curve")
    state = State(
        theta=saved.floats("theta", (task.n_parameters,)),
        memory=_read_memory(saved, task, method),
        carried={
            name: saved.take(f"environment/{name}", "fiub", None)
            for name in saved.names_after("environment/")
        },
        told={i: _read_report(saved, task, f"told/{i}/") for i in told},
        witness=_read_witness(saved, task, method) if saved.names_after("witness/") else None,
        updates=len(history) - 1,
        episodes=episodes,
    )
    points = saved.integers("episodes", ("points",))
    curve = points, saved.take("returns", "f", points.shape).astype(np.float64)
    key = int(saved.take("key", "u"))
    return Snapshot(read_settings(saved), key, state, history.tolist(), curve_kind, curve)


def holds_earlier_state(saved: Saved, snapshot: Snapshot) -> bool:
    """Whether replacing the file with the snapshot loses nothing."""
    theirs, ours, told = (
        saved.integers("history", ("states",)),
        snapshot.history,
        snapshot.state.told,
    )
    if not 0 < len(theirs) <= len(ours) or theirs[-1] != ours[len(theirs) - 1]:
        return False
    return len(theirs) < len(ours) or all(
        i in told and np.array_equal(saved.take(f"told/{i}/rewards", "f", None), told[i].rewards)
        for i in saved.integers("told", ("told",)).tolist()
    )


def _read_memory(saved: Saved, task: Task, method: Method) -> Memory:
    names = saved.names_after("memory/")
    memory = {name: saved.take(f"memory/{name}", "fiub", None) for name in names}
    for name, shape in method.memory_shapes(task).items() if memory else ():
        array = saved.take(f"memory/{name}", "fiub", shape)
        unbeaten = shape == () and array == -np.inf  # a best return so far
        if not (unbeaten or check.all_finite(array)):
            raise saved.damaged(f"memory/{name}")
        memory[name] = array.astype(np.float64) if array.dtype.kind == "f" else array
    return memory


def _read_report(saved: Saved, task: Task, prefix: str) -> Report:
    steps = len(rewards := saved.floats(f"{prefix}rewards", (f"{prefix}steps",)))
    noise = saved.floats(f"{prefix}noise", (steps, task.policy.outputs))
    states = saved.floats(f"{prefix}states", (f"{prefix}seen", task.environment.observed))
    if not (1 <= steps <= task.horizon and len(states) in (0, steps, steps + 1)):
        raise saved.damaged(f"{prefix}*")
    theta = saved.floats(f"{prefix}theta", (task.n_parameters,))
    return Report(theta, rewards, noise, states, bool(saved.take(f"{prefix}terminated", "b")))


def _read_witness(saved: Saved, task: Task, method: Method) -> Witness:
    thetas = saved.floats("witness/thetas", ("witnesses", task.n_parameters))
    if not 1 <= len(thetas) <= method.rollouts(task):
        raise saved.damaged("witness/thetas")
    return Witness(
        task._clip(thetas),
        bool(saved.take("witness/explore", "b")),
        int(saved.take("witness/key", "u")),
        float(saved.floats("witness/mean_return")),
        float(saved.floats("witness/tolerance")),
    )


def _numbers(name: str, value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be an array of numbers to be saved, got {value!r}.")
    return array
