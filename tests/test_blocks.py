import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgcore.simulation.blocks import GROUP, WIDEST_GROUP, plan_blocks

FLAGS = {name: st.booleans() for name in ("terminates", "baseline", "room_for_two")}


@given(
    st.integers(1, 200),
    st.integers(1, 9000),
    st.sampled_from([1, 1000]),
    st.fixed_dictionaries(FLAGS),
)
def test_blocks_cover_the_rollouts_and_split_no_group(batches, rollouts, parameters, flags):
    edges, group, groups, _ = plan_blocks(
        batches, rollouts, parameters=parameters, capacity=0, **flags
    )
    assert (edges[0], edges[-1]) == (0, batches * rollouts)
    assert 0 < np.diff(edges).min() <= np.diff(edges).max() < 2 * WIDEST_GROUP
    assert group % GROUP == 0
    assert groups == max(1, rollouts // group)
    assert np.isin(edges % rollouts, group * np.arange(groups)).all()


@given(st.integers(1, 500), st.integers(1, 64), st.fixed_dictionaries(FLAGS))
def test_no_block_exceeds_an_environments_capacity(rollouts, capacity, flags):
    sizes = np.diff(plan_blocks(1, rollouts, parameters=1, capacity=capacity, **flags).edges)
    assert (
        sizes.tolist()
        == [capacity] * (rollouts // capacity) + [rollouts % capacity][: rollouts % capacity]
    )
