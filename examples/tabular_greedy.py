"""The greedy loop gets stuck where ε-greedy does not.

A small prize lies one step up, and a large one three steps to the right. Once the greedy agent has
found the small one, it never tries anything else.
"""

from pgcore import tabular

world = tabular.MDP.from_grid("a###\nS..B", exits={"a": 1, "B": 10}, step_reward=-0.1, slip=0)
print(f"Best:     {world.start @ tabular.value_iteration(world).values:.1f}")
found = {}
for name, epsilon in ("Greedy", 0.0), ("ε-greedy", None):
    table = tabular.learn(world, tabular.MonteCarloControl(epsilon), episodes=2000, rng=0)
    found[name] = world.task().evaluate((table.policy == [[0], [1], [2], [3]]).ravel())
    print(f"{name + ':':9} {found[name]:.1f}, having tried {(table.visits > 0).sum()} pairs")
assert found["Greedy"] < 1 < 9 < found["ε-greedy"]
