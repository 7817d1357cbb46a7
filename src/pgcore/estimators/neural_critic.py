"""Value functions as networks, fitted so that no episode judges itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from .._base.spans import Spans
from .._base.threads import in_threads
from ..neural.moments import Moments
from ..neural.regression import Passes, ValueNetwork, value_shape
from ..neural.shapes import adam, in_single
from .critic import FOLDS, folds_of

RATE, MINIBATCH = 3e-3, 64
ROUND = 2048  # steps that are learned from between two checks, or a whole epoch if that has more
MOST_ROUNDS, PATIENCE = 12, 2
MOST_FITTED = 2**15  # steps; a sample of so many stands for more


class Ends(NamedTuple):
    """For targets that include the value of where their episode was cut short."""

    states: Array  # (n, inputs)
    cut: NDArray[np.bool_]
    reach: Array  # for each step, the discount until then


def neural_values(
    states: Array,
    targets: Sequence[Array],
    spans: Spans,
    workers: int | None,
    ends: Ends | None = None,
) -> tuple[Array, Array]:
    """V at each step and at each episode's end, given each fold's `targets` for all the steps.

    A fold's network learns from six others, for as long as it gets better on the seventh.
    """
    folds, episode_of = folds_of(spans), np.arange(spans.n).repeat(spans.lengths)
    values, beyond, in_use = np.zeros(spans.rows), np.zeros(spans.n), min(FOLDS, spans.n)

    def fit(fold: int) -> None:
        rng, own = np.random.default_rng(fold), folds == fold
        checking = folds == (fold + 1) % in_use
        learned, checked = (
            rng.permutation(np.flatnonzero(chosen[episode_of]))[:MOST_FITTED]
            for chosen in (~(own | checking), checking)
        )
        scaling = Moments.of(states[learned]).scaling()
        unit = Moments.of(targets[fold][learned, None]).scaling(centred=False).scale
        scaling = scaling._replace(scale=np.where(scaling.constant, np.inf, scaling.scale))
        inputs, checked_inputs = (in_single(scaling(states[x])) for x in (learned, checked))
        final_inputs = in_single(scaling(states[:1] if ends is None else ends.states))

        def at_ends(network: ValueNetwork) -> Array:
            return np.zeros(spans.n) if ends is None else network(final_inputs) * ends.cut

        def wanted(network: ValueNetwork, rows: NDArray[np.intp]) -> Array:
            later = 0 if ends is None else ends.reach[rows] * at_ends(network)[episode_of[rows]]
            return np.asarray(targets[fold][rows] / unit + later)

        def error(network: ValueNetwork) -> float:
            return float(np.square(network(checked_inputs) - wanted(network, checked)).mean())

        width, epochs = states.shape[1], -(-ROUND // len(learned))
        network = ValueNetwork(width, best := value_shape(width).untrained(rng))
        least, best_round = error(network), -1
        for this in range(MOST_ROUNDS):
            passes = Passes(epochs, MINIBATCH, adam(RATE), FOLDS * this + fold)
            network.fit(inputs, wanted(network, learned), passes)
            if (now := error(network)) < least:
                best, least, best_round = network.network.packed(), now, this
            elif this >= best_round + PATIENCE:
                break
        network, rows = ValueNetwork(width, best), own[episode_of]
        values[rows] = unit * network(in_single(scaling(states[rows])))
        beyond[own] = unit * at_ends(network)[own]

    in_threads(fit, range(in_use if in_use > 2 else 0), workers)
    return values, beyond
