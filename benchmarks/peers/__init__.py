"""The same jobs in NumPy, Numba and JAX, each written for speed."""
