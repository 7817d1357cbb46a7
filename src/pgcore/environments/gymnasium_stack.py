"""What can be seen of a Gymnasium environment and its wrappers without stepping them.

An attribute is a variable if some method other than `__init__` assigns it, and else a constant.
Constants define the problem. The variables of wrappers may carry over from episode to episode, as
the running statistics of `NormalizeObservation` do.
"""

import dis
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from numpy.typing import NDArray

from .._settings import is_numeric

# Gymnasium's wrappers that change no observation, action or reward.
NEUTRAL = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"}
NEUTRAL |= {"RecordVideo", "RenderCollection", "HumanRendering", "DictInfoToList"}
# Arguments and attributes that bear only on pictures, or that the horizon stands for.
IGNORED = {"env", "spec", "xml_file", "max_episode_steps", "vectorization_mode", "vector_kwargs"}
IGNORED |= {"wrappers", "default_camera_config", "max_geom", "visual_options"}
FOR_PICTURES = ("render_", "screen_", "camera_")
MUJOCO_PHYSICS = (
    "body_",
    "jnt_",
    "dof_",
    "geom_",
    "actuator_",
    "tendon_",
    "eq_",
    "hfield_",
    "qpos",
)


class Attribute(NamedTuple):
    name: str
    owner: Any
    key: str
    variable: bool

    @property
    def value(self) -> Any:
        return getattr(self.owner, self.key)


def layers_of(env: Any) -> list[Any]:
    """The wrappers from the outermost in, and then the environment itself."""
    wrapped = isinstance(env, gymnasium.Wrapper | VectorWrapper)
    return [env, *layers_of(env.env)] if wrapped else [env]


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
        self.normalisers = [x for x in self.layers if hasattr(type(x), "update_running_mean")]
        if self._remote and any(x in self.normalisers for x in self.copies[0]):
            raise ValueError(
                "running statistics inside an AsyncVectorEnv can be neither saved nor held still; "
                "put a wrapper of gymnasium.wrappers.vector around it instead."
            )

    @property
    def time_limit(self) -> int | None:
        names = "_max_episode_steps", "max_episode_steps"
        limits = (vars(layer).get(name) for layer in self.layers for name in names)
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
            if repr(value) != repr(first.get(name)) and not isinstance(value, np.ndarray)
        }

    def variables(self, only_normalisers: bool = False) -> Iterator[Attribute]:
        groups = [("", self.outer)]
        groups += [] if self._remote else [(f"{i}.", copy) for i, copy in enumerate(self.copies)]
        for prefix, layers in groups:
            for name, layer in _named_wrappers(layers):
                if layer in self.normalisers or not only_normalisers:
                    attributes = _attributes(prefix + name, layer, _assigned_in(layers), True)
                    yield from (attribute for attribute in attributes if attribute.variable)

    def carried(self) -> dict[str, NDArray[Any]]:
        numeric = (x for x in self.variables() if isinstance(x.value, int | float) or _is_array(x))
        return {attribute.name: np.array(attribute.value) for attribute in numeric}

    def restore(self, carried: Mapping[str, NDArray[Any]], only_normalisers: bool) -> None:
        for attribute in self.variables(only_normalisers):
            if (saved := carried.get(attribute.name)) is not None:
                in_numpy = saved.ndim or _is_array(attribute)
                setattr(attribute.owner, attribute.key, saved.copy() if in_numpy else saved.item())


def _is_array(attribute: Attribute) -> bool:
    return isinstance(attribute.value, np.ndarray | np.generic) and is_numeric(attribute.value)


def _named_wrappers(layers: list[Any]) -> list[tuple[str, Any]]:
    wrappers = [x for x in layers if isinstance(x, gymnasium.Wrapper | VectorWrapper)]
    active = [layer for layer in wrappers if not is_neutral(layer)]
    return [(f"{type(layer).__name__}[{i}].", layer) for i, layer in enumerate(active)]


def _constants(layers: list[Any]) -> dict[str, Any]:
    core, wrappers, assigned = layers[-1], _named_wrappers(layers), _assigned_in(layers)
    found: dict[str, Any] = {"class": type(core).__name__}
    found["wrappers"] = [type(layer).__name__ for _, layer in wrappers]
    if getattr(core, "spec", None) is not None:
        found |= {"id": core.spec.id} | _arguments(core, core.spec.kwargs)
    for name, layer in [("", core), *wrappers]:
        recorded = vars(layer).get("_saved_kwargs", {})
        found |= {name + key: x for key, x in recorded.items() if _matters(layer, key)}
        for attribute in _attributes(name, layer, assigned, layer is not core):
            if not attribute.variable and is_numeric(attribute.value):
                found[attribute.name] = attribute.value
    if isinstance(vars(core).get("P"), dict):  # a toy-text environment's transitions
        outcomes = (x for by_action in core.P.values() for row in by_action.values() for x in row)
        found["P"] = np.array(list(outcomes), dtype=np.float64)
    if type(vars(core).get("model")).__name__ == "MjModel":
        found |= _mujoco_constants(core.model)
    return found


def _arguments(core: Any, given: dict[str, Any]) -> dict[str, Any]:
    """With the defaults filled in, so that spelling one out changes nothing."""
    parameters = inspect.signature(type(core).__init__).parameters.values()
    defaults = {x.name: x.default for x in parameters if x.default is not x.empty}
    arguments = {key: x for key, x in (defaults | given).items() if _matters(core, key)}
    arguments.pop("num_envs", None)
    return {f"arguments.{key}": x for key, x in arguments.items()} | {
        "arguments": sorted(arguments)
    }


def _mujoco_constants(model: Any) -> dict[str, Any]:
    names = (name for name in dir(model) if name.startswith(MUJOCO_PHYSICS) and "rgba" not in name)
    found = {f"model.{name}": getattr(model, name) for name in names}
    found |= {f"model.opt.{x}": getattr(model.opt, x) for x in dir(model.opt) if x[0] != "_"}
    return {name: x for name, x in found.items() if is_numeric(x) and np.size(x)}


def _matters(layer: Any, key: str) -> bool:
    picture_size = key in ("width", "height") and hasattr(layer, "mujoco_renderer")
    return not (picture_size or key in IGNORED or key.startswith(FOR_PICTURES))


def _attributes(prefix: str, layer: Any, assigned: set[str], wraps: bool) -> Iterator[Attribute]:
    """Its own, and those of the objects that it holds. A wrapper may change an array in place."""
    arguments = type(layer).__init__.__code__.co_varnames if wraps else ()
    for key, value in list(vars(layer).items()):
        if not _matters(layer, key) or callable(value) or inspect.ismodule(value):
            continue
        if hasattr(value, "__dict__") and not is_numeric(value):
            plain = is_dataclass(value) or isinstance(value, gymnasium.Space)
            for inner in list(vars(value)):
                variable = inner in _assigned_by(value.__class__) or (plain and inner in assigned)
                if variable or (plain and key not in assigned):
                    yield Attribute(f"{prefix}{key}.{inner}", value, inner, variable)
        else:
            buffer = wraps and isinstance(value, np.ndarray) and key.lstrip("_") not in arguments
            yield Attribute(prefix + key, layer, key, buffer or key in assigned)


def _assigned_in(layers: list[Any]) -> set[str]:
    """By any of the layers, since a wrapper may randomise its environment's attributes."""
    return set().union(*(_assigned_by(layer.__class__) for layer in layers))


@cache
def _assigned_by(kind: type) -> frozenset[str]:
    members = (x for base in kind.__mro__ for name, x in vars(base).items() if name != "__init__")
    methods = (inspect.unwrap(x) for x in members if inspect.isfunction(x))
    steps = (step for method in methods for step in dis.get_instructions(method))
    return frozenset(step.argval for step in steps if step.opname == "STORE_ATTR")
