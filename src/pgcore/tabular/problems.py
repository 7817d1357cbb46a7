"""Ready MDPs."""

import itertools
from collections import defaultdict
from functools import cache

import numpy as np

from .mdp import MDP
from .transitions import Transitions

BLACKJACK_SHAPE = (32, 11, 2)  # the player's sum, the dealer's card, and whether an ace counts 11
CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


def four_by_three(*, step_reward: float = -0.04, slip: float = 0.1, discount: float = 1.0) -> MDP:
    """Russell and Norvig's 4×3 world."""
    return MDP.from_grid("...+\n.#.-\nS...", step_reward=step_reward, slip=slip, discount=discount)


def cliff_walking(*, discount: float = 1.0) -> MDP:
    """Sutton and Barto's cliff, numbered as Gymnasium's CliffWalking."""
    text = ("." * 12 + "\n") * 3 + "S" + "C" * 10 + "G"
    return MDP.from_grid(text, step_reward=-1, slip=0, discount=discount)


def blackjack() -> MDP:
    """Gymnasium's Blackjack-v1 with `sab=False`: an endless deck, and no bonus for a natural.

    Action 0 sticks and 1 hits. A state is `numpy.ravel_multi_index` of (the player's sum, the
    dealer's card, a usable ace) in the shape (32, 11, 2).
    """
    number = np.arange(np.prod(BLACKJACK_SHAPE)).reshape(BLACKJACK_SHAPE)
    end, entries, start = number.size, [], np.zeros(number.size)
    terminal = np.ones(number.size, np.bool_)
    for total, shown, ace in itertools.product(range(4, 22), CARDS, (0, 1)):
        if ace and total < 12:
            continue
        state = number[total, shown, ace]
        terminal[state] = False
        results: defaultdict[int, float] = defaultdict(float)
        for final, chance in _dealer_ends(*_add(0, 0, shown)).items():
            results[1 if final > 21 else int(np.sign(total - final))] += chance
        entries += [(2 * state, end, chance, reward) for reward, chance in results.items()]
        for card, chance in CARDS.items():
            after, usable = _add(total, ace, card)
            bust = after > 21
            entries.append(
                (2 * state + 1, end if bust else number[after, shown, usable], chance, -bust)
            )
    for first, second, shown in itertools.product(CARDS, repeat=3):
        total, ace = _add(*_add(0, 0, first), second)
        start[number[total, shown, ace]] += CARDS[first] * CARDS[second] * CARDS[shown]
    rows, successors, chances, rewards = np.transpose(entries)
    lists = rows.astype(np.int64), successors.astype(np.int64), chances, rewards
    return MDP.of_transitions(Transitions(2, *lists, terminal, np.zeros(end), start), 1.0)


def _add(total: int, ace: int, card: int) -> tuple[int, int]:
    """A hand's sum and whether it has a usable ace, after one more card."""
    hard = total - 10 * ace + card
    usable = int((ace or card == 1) and hard <= 11)
    return hard + 10 * usable, usable


@cache
def _dealer_ends(total: int, ace: int) -> dict[int, float]:
    if total >= 17:
        return {total: 1.0}
    ends: dict[int, float] = {}
    for card, chance in CARDS.items():
        for final, rest in _dealer_ends(*_add(total, ace, card)).items():
            ends[final] = ends.get(final, 0.0) + chance * rest
    return ends
