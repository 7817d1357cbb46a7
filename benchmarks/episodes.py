"""How many episodes each method needs until its current parameters first reach a threshold.

    python benchmarks/episodes.py [pgcore] [cma] [trpo] [ars]

Each peer has the task's own policy, and the best of a small grid of its main setting. The figure is
the median over the seeds; a run that uses up its budget counts as infinite.
"""

import sys
import time

import numpy as np

import pgcore as pg

# The threshold, and a budget. The swimmers' are 90% of the best known returns, or 0.9 for three
# links. The arm's and the regulator's close 99% of the gap from the start to the best known.
TASKS = {
    "swimmer 3": (pg.tasks.swimmer(3), 0.9, 1000),
    "arm": (pg.tasks.arm(), -0.43, 3000),
    "regulator": (pg.tasks.regulator(), -13.45, 2000),
    "Pendulum": (pg.tasks.pendulum(), -200, 2000),
    "Catch": (pg.tasks.catch(), 0.9, 3000),
    "swimmer 5": (pg.tasks.swimmer(5), 2.57, 3000),
    "swimmer 8": (pg.tasks.swimmer(8), 3.13, 3000),
    "CartPole": (pg.tasks.cart_pole(), 475, 1000),
}
SLOW_STEPS = 60_000  # the budget of TRPO and ARS, where episodes never end early


def ours(task, threshold, budget, seed, _):
    run = pg.learn(task, episodes=budget, rng=seed, callback=lambda r: r.returns[-1] >= threshold)
    return run.episodes[-1] if run.returns[-1] >= threshold else np.inf


def cma_es(task, threshold, budget, seed, setting):
    """A generation shares its random numbers. Bounds are cma's own, or a clip of its samples."""
    import cma

    sigma, clipped = setting
    options = {"seed": seed + 1, "verbose": -9, "bounds": None if clipped else list(task.bounds)}
    search = cma.CMAEvolutionStrategy(task.initial_theta(seed), sigma, options)
    while search.countevals < budget:
        thetas = search.ask()
        tried, luck = task.clip(np.array(thetas)), seed * 10**6 + search.countiter
        if task.environment.stochastic:  # where `evaluate` would give more than one episode does
            returns = np.hstack([task.rollout(x, explore=False, rng=luck).returns for x in tried])
        else:
            returns = task.evaluate(tried)
        search.tell(thetas, (-returns).tolist())
        if task.evaluate(task.clip(search.result.xfavorite)) >= threshold:
            return search.countevals
    return np.inf


def baselines(algorithm):
    def run(task, threshold, budget, seed, setting):
        import gymnasium
        import sb3_contrib
        import torch
        from stable_baselines3.common.monitor import Monitor

        import pgcore.gym

        torch.set_num_threads(1)
        env = gymnasium.wrappers.TimeLimit(pgcore.gym.Env(task.environment), task.horizon)
        env = Monitor(
            gymnasium.wrappers.TransformObservation(
                env, task.policy.features, env.observation_space
            )
        )
        hidden = list(task.policy.hidden)
        if algorithm == "trpo":
            network = {
                "net_arch": {"pi": hidden, "vf": [64, 64]},
                "log_std_init": np.log(task.policy.sigma),
            }
            model = sb3_contrib.TRPO(
                "MlpPolicy", env, n_steps=setting, policy_kwargs=network, seed=seed
            )
            parts = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
        else:
            network = {
                "net_arch": hidden,
                "activation_fn": torch.nn.Tanh,
                "squash_output": False,
                "with_bias": bool(hidden),
            }
            options = {
                "delta_std": setting,
                "learning_rate": setting,
                "zero_policy": not hidden,
                "n_delta": 4,
            }
            model = sb3_contrib.ARS("MlpPolicy", env, policy_kwargs=network, seed=seed, **options)
            parts = list(model.policy.action_net)
        layers = [part for part in parts if isinstance(part, torch.nn.Linear)]
        if not hidden and layers[0].bias is not None:  # the task's linear policy has none
            layers[0].register_parameter("bias", None)
        while len(env.get_episode_rewards()) < budget:
            model.learn(1, reset_num_timesteps=algorithm == "ars")  # one update
            if algorithm == "ars":
                model.policy.load_from_vector(model.weights)
            matrices = [
                torch.column_stack([x.weight, x.bias]) if hidden else x.weight for x in layers
            ]
            if (
                task.evaluate(torch.cat([m.ravel() for m in matrices]).detach().numpy())
                >= threshold
            ):
                return len(env.get_episode_rewards())
        return np.inf

    return run


# Each method's function, its seeds, and its grid.
METHODS = {
    "pgcore": (ours, 20, [None]),
    "cma": (
        cma_es,
        20,
        [(sigma, clipped) for sigma in (2, 1, 4, 8, 0.3) for clipped in (True, False)],
    ),
    "trpo": (baselines("trpo"), 3, [512, 128, 2048]),
    "ars": (baselines("ars"), 3, [0.3, 0.1, 1.0]),
}


def median(function, task, threshold, budget, seeds, setting):
    counts = []
    for seed in range(seeds):
        counts.append(function(task, threshold, budget, seed, setting))
        if 2 * counts.count(np.inf) >= seeds:  # the median is infinite, whatever the others are
            return np.inf
    return np.median(counts)


def main(methods):
    for name, (task, threshold, budget) in TASKS.items():
        for method in methods:
            function, seeds, grid = METHODS[method]
            if method in ("trpo", "ars") and not hasattr(task.policy, "layers"):
                continue  # they need a policy that reads states
            if method == "cma" and task.bounds is None:
                grid = [setting for setting in grid if setting[1]]
            if method in ("trpo", "ars"):
                budget = (
                    min(budget, SLOW_STEPS // task.horizon) if not task.policy.discrete else budget
                )
            seeds = 20 if name == "CartPole" else seeds  # where even slow peers are quick
            best, chosen = np.inf, None
            for setting in grid:
                started = time.perf_counter()
                count = median(function, task, threshold, budget, seeds, setting)
                if count < best:
                    best, chosen = (
                        count,
                        f"at {setting}, {(time.perf_counter() - started) / seeds:.3f} s a run",
                    )
                if method != "pgcore":  # longer runs have no bearing on the best peer
                    budget = int(min(budget, 1.5 * count))
            print(
                f"{name:10} {method:7}",
                f"{best:g} episodes {chosen}" if chosen else f"over {budget}",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
