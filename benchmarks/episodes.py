"""How many episodes each method needs until its current parameters first reach a threshold.

    python benchmarks/episodes.py [pgcore] [cma] [trpo] [ars]

Each peer has the task's own policy, and the best of a small grid of its main setting. The figure is
the median over the seeds; a run that uses up its budget counts as infinite.
"""

import sys
import time
from dataclasses import replace

import numpy as np

import pgcore as pg

# The threshold, and a budget. The swimmers' are 90% of the best known returns, or 0.9 for three
# links. The arm's and the regulator's close 99% of the gap from the start to the best known.
TASKS = {
    "swimmer 3": (pg.tasks.swimmer(3), 0.9, 1000),
    "arm": (pg.tasks.arm(), -0.43, 3000),
    "regulator": (pg.tasks.regulator(), -12.6, 2000),
    "Pendulum": (pg.tasks.pendulum(), -200, 2000),
    "Catch": (pg.tasks.catch(), 0.9, 3000),
    "swimmer 5": (pg.tasks.swimmer(5), 2.57, 3000),
    "swimmer 8": (pg.tasks.swimmer(8), 3.13, 3000),
    "CartPole": (pg.tasks.cart_pole(), 475, 1000),
}


def ours(task, threshold, budget, seed, _):
    run = pg.learn(task, episodes=budget, rng=seed, callback=lambda r: r.returns[-1] >= threshold)
    return run.episodes[-1] if run.returns[-1] >= threshold else np.inf


def cma_es(task, threshold, budget, seed, sigma):
    """A generation shares its random numbers, which helps it."""
    import cma

    options = {"seed": seed + 1, "verbose": -9, "bounds": task.bounds and list(task.bounds)}
    search, once = cma.CMAEvolutionStrategy(task.initial_theta(seed), sigma, options), replace(task, evaluations=1)
    while search.countevals < budget:
        thetas = search.ask()
        search.tell(thetas, (-once.evaluate(thetas, rng=seed * budget + search.countiter)).tolist())
        if task.evaluate(search.result.xfavorite) >= threshold:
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
        env = Monitor(gymnasium.wrappers.TransformObservation(env, task.policy.features, env.observation_space))
        hidden = list(task.policy.hidden)
        if algorithm == "trpo":
            network = {"net_arch": {"pi": hidden, "vf": [64, 64]}, "log_std_init": np.log(task.policy.sigma)}
            model = sb3_contrib.TRPO("MlpPolicy", env, n_steps=setting, policy_kwargs=network, seed=seed)
            parts = [*model.policy.mlp_extractor.policy_net, model.policy.action_net]
        else:
            network = {"net_arch": hidden, "activation_fn": torch.nn.Tanh, "squash_output": False, "with_bias": bool(hidden)}
            options = {"delta_std": setting, "learning_rate": setting, "zero_policy": not hidden, "n_delta": 4}
            model = sb3_contrib.ARS("MlpPolicy", env, policy_kwargs=network, seed=seed, **options)
            parts = list(model.policy.action_net)
        layers = [part for part in parts if isinstance(part, torch.nn.Linear)]
        if not hidden and layers[0].bias is not None:  # the task's linear policy has none
            layers[0].register_parameter("bias", None)
        while len(env.get_episode_rewards()) < budget:
            model.learn(1, reset_num_timesteps=algorithm == "ars")  # one update
            matrices = [torch.column_stack([x.weight, x.bias]) if hidden else x.weight for x in layers]
            if algorithm == "ars":
                model.policy.load_from_vector(model.weights)
                matrices = [torch.column_stack([x.weight, x.bias]) if hidden else x.weight for x in layers]
            if task.evaluate(np.concatenate([m.detach().numpy().ravel() for m in matrices])) >= threshold:
                return len(env.get_episode_rewards())
        return np.inf

    return run


# Each method's function, its seeds, and its grid.
METHODS = {
    "pgcore": (ours, 20, [None]),
    "cma": (cma_es, 20, [1.0, 2.0, 4.0, 0.3]),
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
            best, chosen, started = np.inf, None, time.perf_counter()
            for setting in grid:
                # A run longer than twice the best median so far has no bearing on a better one.
                count = median(function, task, threshold, int(min(budget, 2 * best)), seeds, setting)
                best, chosen = min((best, chosen), (count, setting), key=lambda pair: pair[0])
            seconds = time.perf_counter() - started
            print(f"{name:10} {method:7} {best:7.1f} episodes, at {chosen} ({seconds:.1f} s)", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
