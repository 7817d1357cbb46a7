"""The ready comparisons that `pgcore compare` runs."""

from collections.abc import Callable
from typing import NamedTuple

from .. import tasks
from ..estimators import (
    EpisodicNAC,
    FiniteDifferences,
    GeneralizedAdvantage,
    NaturalGradient,
    PolicyGradientTheorem,
    Reinforce,
)
from ..methods import Adam, Decay, GradientAscent, KLStep, UnitStep
from ..simulation import Task
from .comparison import Entry


class Plan(NamedTuple):
    task: Callable[..., Task]
    episodes: int
    methods: dict[str, Entry]


def _usual(
    rollouts: int,
    half_life: int,
    rate: float,
    spread: float,
    kl: float,
    damping: float | None = None,
) -> dict[str, Entry]:
    """Three methods under Adam at `rate`, and the natural gradient with steps of `kl`."""
    adam = Adam(Decay(rate, half_life))
    natural = NaturalGradient(rollouts, damping=damping), KLStep(Decay(kl, half_life))
    return {
        "Finite differences": (FiniteDifferences(2 * rollouts, spread), adam),
        "Likelihood ratio": (Reinforce(rollouts), adam),
        "Policy gradient theorem": (PolicyGradientTheorem(rollouts), adam),
        "Natural gradient": natural,
    }


SWIMMER: dict[str, Entry] = {
    "Finite differences": (FiniteDifferences(24, sigma=0.5), UnitStep(2.0)),
    "Likelihood ratio": (Reinforce(12), GradientAscent(10.0)),
    "Policy gradient theorem": (PolicyGradientTheorem(12), GradientAscent(10.0)),
    "Episodic natural actor-critic": (EpisodicNAC(24), GradientAscent(2000.0)),
}
_CRITIC = {"Generalized advantage": (GeneralizedAdvantage(32), Adam(Decay(0.1, 100)))}

PLANS = {
    plan.task.__name__: plan
    for plan in [
        Plan(tasks.swimmer, 1200, SWIMMER | {"Recommended": None}),
        Plan(tasks.feedback_swimmer, 1200, _usual(24, 100, 0.1, 0.2, 3.0)),
        Plan(tasks.regulator, 5000, _usual(50, 10, 0.2, 0.05, 0.3)),
        Plan(tasks.cart_pole, 320, _usual(8, 100, 0.1, 0.5, 0.3, damping=0.1)),
        Plan(tasks.pendulum, 6400, _usual(32, 100, 0.1, 0.1, 2.0) | _CRITIC),
        Plan(tasks.arm, 2000, _usual(20, 20, 1.5, 0.5, 10.0)),
        Plan(tasks.catch, 4800, _usual(32, 100, 0.1, 0.3, 0.1)),
        Plan(tasks.gaussian_bandit, 1000, _usual(10, 10, 0.3, 0.5, 0.1)),
        Plan(tasks.multi_armed_bandit, 2000, _usual(40, 100, 0.1, 1.0, 0.003, damping=0.01)),
    ]
}
