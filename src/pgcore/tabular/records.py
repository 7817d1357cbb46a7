"""Episodes from outside an MDP: recorded by the user, or played in Gymnasium."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._base import checks as check
from .._base.checks import Array, Indices
from .._base.seeds import Seed, draw_keys
from .._kernels.tabular.sampling import choose
from .tables import probabilities_of

COLUMNS = ["state", "action", "reward"]


class Episode(NamedTuple):
    """A state, an action and the reward that followed, for each step."""

    states: ArrayLike
    actions: ArrayLike
    rewards: ArrayLike
    cut_in: int | None = None
    """If a time limit cut the episode short, the state that it had reached."""


class Records(NamedTuple):
    """All the steps in a row. `cut_in` is −1 for an episode that ended."""

    states: Indices
    actions: Indices
    rewards: Array
    lengths: Indices
    cut_in: Indices
    shape: tuple[int, int]


def _episode(i: int, given: Any) -> Episode:
    """The type decides which way it is read, since with three steps the shape could not."""
    if isinstance(given, Episode):
        return given
    names = {str(x).lower().removesuffix("s"): x for x in getattr(given, "keys", tuple)()}
    if names:  # a dict or a data frame, whose columns may come in any order
        if not names.keys() >= set(COLUMNS):
            raise ValueError(f"episode {i} must have the columns {COLUMNS}, got {list(names)}.")
        return Episode(*(given[names[column]] for column in COLUMNS))
    if isinstance(given, list) and given and hasattr(given[0], "_fields"):
        return _episode(i, dict(zip(given[0]._fields, zip(*given, strict=True), strict=True)))
    if isinstance(given, tuple) and len(given) in (3, 4) and not isinstance(given[0], tuple):
        return Episode(*given)
    steps = check.real_array(f"episode {i}", given)
    if steps.ndim != 2 or steps.shape[1] != 3:
        raise ValueError(
            f"episode {i} must be Episode(states, actions, rewards), or a list with "
            f"(state, action, reward) for each step; got shape {steps.shape}."
        )
    return Episode(*steps.T)


def recorded(episodes: Iterable[Any], shape: tuple[int, int] | None) -> Records:
    columns: list[list[Any]] = [[], [], [], []]
    for i, given in enumerate(episodes):
        *steps, cut_in = _episode(i, given)
        names = (f"the {name} of episode {i}" for name in Episode._fields)
        arrays = [check.column(name, x) for name, x in zip(names, steps, strict=False)]
        if not arrays[0].size or any(array.shape != (arrays[0].size,) for array in arrays):
            raise ValueError(
                f"episode {i} must have a state, an action and a reward for each step, "
                f"got shapes {', '.join(str(array.shape) for array in arrays)}."
            )
        last = -1 if cut_in is None else check.integer("cut_in", cut_in, 0, check.MAX_TRANSITIONS)
        for column, x in zip(columns, [*arrays, last], strict=True):
            column.append(x)
    if not columns[0]:
        raise ValueError("source must hold at least one episode.")
    states, actions, rewards = map(np.concatenate, columns[:3])
    cuts = np.array(columns[3])
    sizes = shape or (int(max(states.max(), cuts.max())) + 1, int(actions.max()) + 1)
    for name, x, size in (
        ("states", np.append(states, cuts[cuts >= 0]), sizes[0]),
        ("actions", actions, sizes[1]),
    ):
        if np.any((x % 1 != 0) | (x < 0) | (x >= size)):
            raise ValueError(f"{name} must be integers from 0{f' to {size - 1}' * bool(shape)}.")
    check.integer("states × actions", sizes[0] * sizes[1], 1, check.MAX_TRANSITIONS)
    lengths = np.array([len(x) for x in columns[0]])
    return Records(states.astype(np.int64), actions.astype(np.int64), rewards, lengths, cuts, sizes)


def played(env: Any, policy: ArrayLike, episodes: int, horizon: int, rng: Seed) -> Records:
    """A tuple of Discrete observations is numbered as by `numpy.ravel_multi_index`."""
    from gymnasium.spaces import Discrete, Tuple

    from ..environments.gymnasium import SEEDS

    seen, taken = env.observation_space, env.action_space
    parts: list[Any] = list(seen) if isinstance(seen, Tuple) else [seen]
    if not all(isinstance(space, Discrete) for space in (*parts, taken)):
        raise ValueError(f"source must have discrete spaces, got {seen} and {taken}.")

    def number(observation: Any) -> int:
        state = 0
        for space, x in zip(
            parts, observation if isinstance(seen, Tuple) else [observation], strict=True
        ):
            state = state * int(space.n) + int(x) - int(space.start)
        return state

    shape = int(np.prod([space.n for space in parts])), int(taken.n)
    cumulative = probabilities_of(policy, *shape).cumsum(axis=1)
    env_key, own_key = draw_keys(rng, 2).tolist()
    generator, logs = np.random.default_rng(own_key), []
    for i in range(episodes):
        state = number(env.reset(seed=None if i else env_key % SEEDS)[0])
        steps: list[tuple[int, int, float]] = []
        terminated = truncated = False
        while not (terminated or truncated or len(steps) == horizon):
            action = choose(cumulative[state], generator.random())
            observation, reward, terminated, truncated, _ = env.step(action + int(taken.start))
            steps.append((state, action, np.asarray(reward).item()))
            state = number(observation)
        logs.append(Episode._make([*np.transpose(steps), None if terminated else state]))
    return recorded(logs, shape)
