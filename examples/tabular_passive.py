"""Passive ADP against direct utility estimation on the 4×3 world."""

from pgcore import tabular

world = tabular.four_by_three()
solution = tabular.value_iteration(world)
tabular.plot_grid(world, solution.values, solution.policy).figure.savefig("four_by_three.png")

methods = {"Direct estimation": tabular.direct_utility, "Passive ADP": tabular.passive_adp}
print("Exact:            ", solution.values.round(3))
for name, method in methods.items():
    print(f"{name + ':':18}", method(world, solution.policy, episodes=100, rng=0).values.round(3))
tabular.plot_errors(world, solution.policy, methods, rng=0).figure.savefig("errors.png")
