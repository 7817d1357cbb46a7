"""A learner's whole state, as the arrays of a saved file."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _checks as check
from . import _files
from ._checks import Array, Indices, Shape
from .asking import Report
from .environments import Environment
from .methods import Method
from .steps import Memory
from .task import Task


class State(NamedTuple):
    """All that the next update depends on."""

    theta: Array
    memory: Memory = ()
    updates: int = 0
    episodes: int = 0


class Snapshot(NamedTuple):
    key: int
    state: State
    evaluated: bool
    curve: tuple[Indices, Array]
    told: dict[int, Report]


def write(path: str | os.PathLike[str], task: Task, method: Method, snapshot: Snapshot) -> None:
    key, state, evaluated, (episodes, returns), told = snapshot
    arrays = {
        "parts": np.array(_parts(task, method)),
        "settings": np.array(list(_settings(task, "task").items())),
        "key": np.uint64(key),
        "counters": np.array([state.updates, state.episodes, evaluated]),
        "theta": state.theta,
        "episodes": episodes,
        "returns": returns,
        "told": np.array(sorted(told), dtype=np.int64),
    }
    arrays |= {f"memory_{i}": _numbers(x) for i, x in enumerate(state.memory)}
    for i, report in told.items():
        arrays |= {f"told_{i}_{name}": x for name, x in report._asdict().items()}
    _files.save(path, arrays)


def read(path: str | os.PathLike[str], task: Task, method: Method) -> Snapshot:
    """The kernels trust their input, so every array is checked."""
    saved, wanted = _files.load(path), _parts(task, method)
    if (parts := saved.take("parts", "U", ("parts",)).tolist()) != wanted:
        raise ValueError(
            f"{saved.path} holds a run of {', '.join(parts)}, not of {', '.join(wanted)}."
        )
    settings = _settings(task, "task")
    for name, then in saved.take("settings", "U", ("settings", 2)).tolist():
        if settings.get(name, then) != then:
            raise ValueError(
                f"{saved.path} holds a run in which {name} was {then}, not {settings[name]}. "
                "To keep its parameters, start a new run with theta=numpy.load(path)['theta']."
            )
    updates, episodes, evaluated = saved.take("counters", "i", (3,)).tolist()
    if not 0 <= updates <= episodes < 2**62:
        raise saved.damaged("counters")
    told = saved.take("told", "i", ("told",)).tolist()
    if not all(0 <= i < method.rollouts(task) for i in told):
        raise saved.damaged("told")
    theta = check.finite_array("the saved theta", saved.take("theta", "f", (task.n_parameters,)))
    memory = _read_memory(saved, method.memory_shapes(task) if updates else [])
    points = saved.take("episodes", "i", ("points",)).astype(np.int64)
    return Snapshot(
        int(saved.take("key", "u")),
        State(theta, memory, updates, episodes),
        bool(evaluated),
        (points, saved.take("returns", "f", points.shape)),
        {i: _read_report(saved, task, f"told_{i}_") for i in told},
    )


def _parts(task: Task, method: Method) -> list[str]:
    sizes = f"{task.n_parameters} parameters", f"horizon {task.horizon}"
    return [type(task.policy).__name__, *sizes, *method.names()]


def _settings(part: Any, name: str) -> dict[str, str]:
    """The numbers on which the returns depend, as far as pgcore can see them."""
    if is_dataclass(part):
        named = [(f"{name}.{x.name}", getattr(part, x.name)) for x in fields(part) if x.init]
        return {key: text for own, x in named for key, text in _settings(x, own).items()}
    if isinstance(part, Environment) or name == "task.evaluations":
        return {}
    if name == "task.bounds" and part is not None:
        part = np.broadcast_arrays(*part)
    numbers = np.ravel(np.asarray(() if part is None else part, np.float64))
    # Rounded, since another machine may work out the last bits of a setting differently.
    if len(numbers) <= 8:
        return {name: " ".join(f"{x:.7g}" for x in numbers) or "None"}
    rounded = numbers.clip(-1e38, 1e38).astype("<f4")
    return {name: f"numbers with CRC {zlib.crc32(rounded.tobytes()):08x}"}


def _read_memory(saved: _files.Saved, shapes: Sequence[Shape | None] | None) -> Memory:
    memory = []
    for i, shape in enumerate([None] * saved.count("memory_") if shapes is None else shapes):
        memory.append(saved.take(f"memory_{i}", "fiub", shape))
        unbeaten = shape == () and memory[-1] == -np.inf  # a best return so far
        if not (shapes is None or unbeaten or check.all_finite(memory[-1])):
            raise saved.damaged(f"memory_{i}")
    return tuple(memory)


def _read_report(saved: _files.Saved, task: Task, prefix: str) -> Report:
    steps = len(rewards := saved.take(f"{prefix}rewards", "f", (f"{prefix}steps",)))
    noise = saved.take(f"{prefix}noise", "f", (steps, task.policy.outputs))
    states = saved.take(f"{prefix}states", "f", (f"{prefix}seen", task.environment.observed))
    if not (
        1 <= steps <= task.horizon
        and len(states) in (0, steps, steps + 1)
        and all(map(check.all_finite, (rewards, noise, states)))
    ):
        raise saved.damaged(f"{prefix}*")
    return Report(rewards, noise, states, bool(saved.take(f"{prefix}terminated", "b")))


def _numbers(memory: ArrayLike) -> NDArray[Any]:
    array = np.asarray(memory)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"a step's memory must be arrays of numbers to be saved, got {memory!r}.")
    return array
