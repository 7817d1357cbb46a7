"""What can be seen of a Gymnasium environment and its wrappers without stepping them.

Their constants define the problem. Their variables may carry over from episode to episode, as the
running statistics of `NormalizeObservation` do.
"""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from numpy.typing import NDArray

from .._base.attributes import Attribute, assigned_by, attributes_of
from .._base.settings import describe, is_numeric

# Gymnasium's wrappers that change no observation, action or reward.
NEUTRAL = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
NEUTRAL |= {"RecordVideo", "RenderCollection", "HumanRendering", "DictInfoToList"}
# Arguments and attributes that bear only on pictures, or that the horizon stands for.
IGNORED = {"env", "spec", "xml_file", "fullpath", "max_episode_steps"}
IGNORED |= {"vectorization_mode", "vector_kwargs"}
IGNORED |= {"wrappers", "default_camera_config", "max_geom", "visual_options", "metadata"}
IGNORED |= {"mujoco_renderer", "_np_random", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
FOR_PICTURES = ("render_", "screen_", "camera_")
MUJOCO_PHYSICS = tuple("body_ jnt_ dof_ geom_ actuator_ tendon_ eq_ hfield_ qpos".split())  # noqa: SIM905


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outermost in, and then the environment itself."""
    return [env, *layers_of(env.env)] if _wraps(env) else [env]


def is_neutral(layer: Any) -> bool:
    kind = type(layer)
    return kind.__name__ in NEUTRAL and kind.__module__.startswith("gymnasium.")


class Stack:
    """The layers of an environment and, if it is a vector of others, those of its copies."""

    def __init__(self, env: Any) -> None:
        outer = layers_of(env)
        self.copies: list[list[Any]] = []
        self._remote = isinstance(outer[-1], AsyncVectorEnv)
        if isinstance(outer[-1], SyncVectorEnv):
            self.copies = [layers_of(copy) for copy in outer.pop().envs]
        elif self._remote:  # its copies live in other processes, so one made here stands for them
            with outer.pop().env_fns[0]() as sample:
                self.copies = [layers_of(sample)]
        self.outer = outer
        self.layers = [*outer, *(layer for copy in self.copies for layer in copy)]
        self.wrappers = [x for x in self.layers if _wraps(x)]
        self.normalisers = [x for x in self.layers if hasattr(type(x), "update_running_mean")]
        if self._remote and any(x in self.normalisers for x in self.copies[0]):
            raise ValueError(
                "running statistics inside an AsyncVectorEnv can be neither saved nor held still; "
                "put a wrapper of gymnasium.wrappers.vector around it instead."
            )

    @property
    def time_limit(self) -> int | None:
        names = "_max_episode_steps", "max_episode_steps"
        limits = (getattr(layer, name, None) for layer in self.layers for name in names)
        return min((x for x in limits if isinstance(x, int | np.integer) and x > 0), default=None)  # type: ignore[return-value]

    @property
    def dt(self) -> Any:
        """That of the outermost layer to have one, since a wrapper may repeat actions."""
        return next((layer.dt for layer in self.layers if hasattr(layer, "dt")), None)

    def constants(self) -> dict[str, Any]:
        """A vector of equal copies has the constants of one."""
        first, *others = [_constants(self.outer + copy) for copy in self.copies or [[]]]
        return first | {
            f"{name} of copy {i}": value
            for i, constants in enumerate(others, 1)
            for name, value in constants.items()
            if describe(name, value) != describe(name, first.get(name))
        }

    def carried(self) -> dict[str, NDArray[Any]]:
        values = {variable.name: _as_array(variable.value) for variable in self._variables()}
        return {name: array for name, array in values.items() if array is not None}

    def restore(self, carried: Mapping[str, NDArray[Any]], layers: list[Any]) -> None:
        for variable in self._variables(layers):
            if (saved := carried.get(variable.name)) is None:
                continue
            if isinstance(variable.value, np.random.Generator):
                variable.value.bit_generator.state = json.loads(saved.tobytes())
            else:
                in_numpy = saved.ndim or isinstance(variable.value, np.ndarray | np.generic)
                setattr(variable.owner, variable.key, saved.copy() if in_numpy else saved.item())

    def _variables(self, among: list[Any] | None = None) -> Iterator[Attribute]:
        groups = [("", self.outer)]
        groups += [] if self._remote else [(f"{i}.", copy) for i, copy in enumerate(self.copies)]
        for prefix, layers in groups:
            for name, layer in _named(layers):
                own = type(layer).__module__.startswith(("gymnasium.envs.", "pgcore."))
                if not own and (among is None or layer in among):  # those start afresh each episode
                    attributes = _attributes(prefix + name, layer, layers)
                    yield from (attribute for attribute in attributes if attribute.variable)


def _wraps(layer: Any) -> bool:
    return isinstance(layer, gymnasium.Wrapper | VectorWrapper)


def _as_array(value: Any) -> NDArray[Any] | None:
    if isinstance(value, np.random.Generator) and type(value.bit_generator) is np.random.PCG64:
        return np.frombuffer(json.dumps(value.bit_generator.state).encode(), np.uint8)
    if isinstance(value, tuple) or not is_numeric(value):
        return None
    array = np.array(value)
    return None if array.dtype == object else array


def _named(layers: list[Any]) -> list[tuple[str, Any]]:
    """Those that matter, each with the prefix of its attributes' names."""
    active = enumerate(layer for layer in layers if not is_neutral(layer))
    return [(f"{type(x).__name__}[{i}]." if _wraps(x) else "", x) for i, x in active]


def _constants(layers: list[Any]) -> dict[str, Any]:
    *wrappers, (_, core) = named = _named(layers)
    found: dict[str, Any] = {"class": type(core).__name__}
    found["wrappers"] = tuple(type(layer).__name__ for _, layer in wrappers)
    if getattr(core, "spec", None) is not None:
        found |= {"id": core.spec.id} | _arguments(core, core.spec.kwargs)
    for name, layer in reversed(named):
        recorded = getattr(layer, "_saved_kwargs", {})
        found |= {name + key: x for key, x in recorded.items() if _matters(layer, key)}
        found |= {x.name: x.value for x in _attributes(name, layer, layers) if not x.variable}
    if type(getattr(core, "model", None)).__name__ == "MjModel":
        found |= _mujoco_constants(core.model)
    return found


def _arguments(core: Any, given: dict[str, Any]) -> dict[str, Any]:
    """With the defaults filled in, so that spelling one out changes nothing."""
    parameters = inspect.signature(type(core).__init__).parameters.values()
    defaults = {x.name: x.default for x in parameters if x.default is not x.empty}
    arguments = {key: x for key, x in (defaults | given).items() if _matters(core, key)}
    arguments.pop("num_envs", None)
    return {f"arguments.{key}": x for key, x in arguments.items()} | {
        "arguments": tuple(sorted(arguments))
    }


def _mujoco_constants(model: Any) -> dict[str, Any]:
    names = (name for name in dir(model) if name.startswith(MUJOCO_PHYSICS) and "rgba" not in name)
    found = {f"model.{name}": getattr(model, name) for name in names}
    found |= {f"model.opt.{x}": getattr(model.opt, x) for x in dir(model.opt) if x[0] != "_"}
    return {name: x for name, x in found.items() if is_numeric(x) and np.size(x)}


def _matters(layer: Any, key: str) -> bool:
    picture_size = key in ("width", "height") and hasattr(layer, "mujoco_renderer")
    return not (picture_size or key in IGNORED or key.startswith(FOR_PICTURES))


def _attributes(prefix: str, layer: Any, layers: list[Any]) -> Iterator[Attribute]:
    """A wrapper may randomise its environment's attributes, and change its own arrays in place."""
    assigned = frozenset().union(*(assigned_by(x.__class__) for x in layers))
    arguments = inspect.signature(type(layer).__init__).parameters if _wraps(layer) else None
    for name, owner, key, variable in attributes_of(layer, assigned):
        if _matters(layer, name.partition(".")[0]) and not isinstance(owner, gymnasium.Space):
            buffer = isinstance(getattr(owner, key), np.ndarray) and arguments is not None
            changes = variable or (buffer and key.lstrip("_") not in (arguments or ()))
            yield Attribute(prefix + name, owner, key, changes)
