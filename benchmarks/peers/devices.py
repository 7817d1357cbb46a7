"""Set JAX up for float64, with one device for each core."""

import os

import jax

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", CORES)
