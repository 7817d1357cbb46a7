"""The swimmer's gradient in JAX on a GPU, against pgcore on the same machine's cores.

    python benchmarks/gpu.py

JAX takes the whole batch at once, in float64, with whichever unrolling of its scan is fastest.
"""

import timeit

import jax
import numpy as np
from peers import swimmer_jax, swimmer_numpy
from peers.devices import CORES

import pgcore as pg

SIZES = [48, 480, 960, 2400, 4800, 9600, 24_000, 48_000, 480_000]
UNROLLS = [1, 4, 10]


def seconds(call, *arguments, **options):
    call(*arguments, **options)  # compiles
    return min(timeit.repeat(lambda: call(*arguments, **options), number=1, repeat=20))


def on_gpu(model, theta, rollouts, unroll):
    total = swimmer_jax.compiled_gradient(model, rollouts, unroll)[0](theta, 0)
    return np.asarray(total) / (rollouts * model.sigma**2)


def main():
    task, model = pg.tasks.swimmer(), swimmer_numpy.Model()
    theta, workers = np.random.default_rng(0).uniform(-2, 2, 12), sorted({2, min(8, CORES), CORES})
    print(f"Milliseconds on {jax.devices('gpu')[0].device_kind}, then on {workers} cores")
    for rollouts in SIZES:
        estimator = pg.PolicyGradientTheorem(rollouts)
        ours = estimator.estimate(task, theta, rng=0)
        error = on_gpu(model, theta, rollouts, 1) - ours.gradient
        assert np.all(abs(error) < 8 * ours.standard_error)
        times = [min(seconds(on_gpu, model, theta, rollouts, unroll) for unroll in UNROLLS)]
        times += [seconds(estimator.estimate, task, theta, rng=0, workers=n) for n in workers]
        print(f"{rollouts:9,}", *(f"{1e3 * time:9.2f}" for time in times), flush=True)


if __name__ == "__main__":
    main()
