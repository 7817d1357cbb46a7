"""Spread an estimate over a Dask cluster. The result is the local one, to the bit."""

from distributed import Client

import pgcore as pg

if __name__ == "__main__":
    task, theta, estimator = pg.tasks.swimmer(), [1.0] * 12, pg.PolicyGradientTheorem(100_000)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        remote = estimator.estimate(task, theta, rng=0, executor=client.get_executor(pure=False))
    assert (remote.gradient == estimator.estimate(task, theta, rng=0).gradient).all()
    print(remote)
