"""The models of simulators.py in scalars, without temporary arrays. Each changes x in place.

Numba compiles them for one rollout. In JAX, each scalar is a vector of rollouts, and x a list.
"""


def models(np, compiled, local):
    """`compiled` decorates a function, and `local(n)` gives room for n scalars."""

    @compiled
    def cart(x, u):
        x[1] = x[1] + 0.1 * u[0]
        x[0] = x[0] + 0.1 * x[1]
        return 1 - x[0] * x[0] - 0.01 * u[0] * u[0]

    @compiled
    def quadrotor(x, u):
        w, a, b, c, p, q, r = 1 + x[6], x[7], x[8], x[9], x[10], x[11], x[12]
        thrust = 9.8 + 0.1 * (u[0] + u[1] + u[2] + u[3])
        drag = 0.1 * np.sqrt(x[3] * x[3] + x[4] * x[4] + x[5] * x[5])
        x[3] = x[3] + 0.01 * (2 * thrust * (a * c + w * b) - drag * x[3])
        x[4] = x[4] + 0.01 * (2 * thrust * (b * c - w * a) - drag * x[4])
        x[5] = x[5] + 0.01 * (thrust * (1 - 2 * (a * a + b * b)) - 9.8 - drag * x[5])
        p, q, r = (
            p + (0.01 * (u[0] - u[1] - u[2] + u[3]) - 0.008 * q * r),
            q + (0.01 * (u[0] + u[1] - u[2] - u[3]) + 0.01 * p * r) * (1 / 1.2),
            r + (0.002 * (u[0] - u[1] + u[2] - u[3]) - 0.002 * p * q) * 0.5,
        )
        w, a, b, c = (
            w - 0.005 * (a * p + b * q + c * r),
            a + 0.005 * (w * p + b * r - c * q),
            b + 0.005 * (w * q + c * p - a * r),
            c + 0.005 * (w * r + a * q - b * p),
        )
        scale = 1 / np.sqrt(w * w + a * a + b * b + c * c)
        for i in range(3):
            x[i] = x[i] + 0.01 * x[3 + i]
        x[6], x[7], x[8], x[9] = scale * w - 1, scale * a, scale * b, scale * c
        x[10], x[11], x[12] = p, q, r
        return -(x[0] * x[0] + x[1] * x[1] + x[2] * x[2]) - 0.1 * (p * p + q * q + r * r)

    @compiled
    def turns(a, b, p, q, torque):
        cos, sin, lower = np.cos(b), np.sin(b), 4.9 * np.sin(a + b)
        m11, m12 = 3.5 + cos, 1.25 + 0.5 * cos
        f1 = 0.5 * sin * q * (q + 2 * p) - 14.7 * np.sin(a) - lower - 0.3 * p
        f2 = torque - 0.5 * sin * p * p - lower - 0.3 * q
        inverse = 1 / (1.25 * m11 - m12 * m12)
        return p, q, (1.25 * f1 - m12 * f2) * inverse, (m11 * f2 - m12 * f1) * inverse

    @compiled
    def turns_after(x, dt, k, torque):
        return turns(x[0] + dt * k[0], x[1] + dt * k[1], x[2] + dt * k[2], x[3] + dt * k[3], torque)

    @compiled
    def two_links(x, u):
        k1 = turns(x[0], x[1], x[2], x[3], u[0])
        k2 = turns_after(x, 0.025, k1, u[0])
        k3 = turns_after(x, 0.025, k2, u[0])
        k4 = turns_after(x, 0.05, k3, u[0])
        for i in range(4):
            x[i] = x[i] + (0.05 / 6) * (k1[i] + 2 * (k2[i] + k3[i]) + k4[i])
        return -np.cos(x[0]) - np.cos(x[0] + x[1])

    @compiled
    def rope(x, u):
        pulls = local(18)
        pulls[16], pulls[17] = u[0], u[1]
        for _ in range(16):
            for i in range(8):
                across = x[2 * i] - x[2 * i - 2] if i else x[0]
                down = (x[2 * i + 1] - x[2 * i - 1] if i else x[1]) - 1
                tension = 400 - 400 / np.sqrt(across * across + down * down)
                pulls[2 * i], pulls[2 * i + 1] = tension * across, tension * down
            for i in range(16):
                x[16 + i] = 0.998 * x[16 + i] + 0.004 * (pulls[i + 2] - pulls[i] - 9.8 * (i % 2))
                x[i] = x[i] + 0.004 * x[16 + i]
        return -(x[14] - 1) * (x[14] - 1)

    return {model.__name__: model for model in (cart, quadrotor, two_links, rope)}
