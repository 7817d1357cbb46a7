"""A pendulum to swing up. State rows: cos θ, sin θ, the rate of θ, and θ, which is 0 upright."""

from libc.math cimport M_PI

from elementary cimport nearest, sin_cos
from lanes cimport clip, lanes, rows, vectors
from pgcore_api cimport pg_world


cdef enum:
    COS, SIN, RATE, ANGLE

cdef struct Constants:
    double gravity, max_torque, max_speed, dt


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef Py_ssize_t v
    cdef rows x
    world.random.uniform(world.random, world.state + RATE * world.stride, 2)
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        x[RATE], x[ANGLE] = 2.0 * x[RATE] - 1.0, M_PI * (2.0 * x[ANGLE] - 1.0)
        sin_cos(x[ANGLE], &x[SIN], &x[COS])
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef Constants c = (<Constants*>constants)[0]
    cdef Py_ssize_t v
    cdef rows x
    cdef lanes torque, tilt
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        torque = clip(rows(world.action, 0, v)[0], c.max_torque)
        tilt = x[ANGLE] - (2 * M_PI) * nearest(x[ANGLE] * (0.5 / M_PI))
        rows(world.reward, 0, v)[0] = -(
            tilt * tilt + 0.1 * x[RATE] * x[RATE] + 0.001 * torque * torque)
        x[RATE] = clip(x[RATE] + c.dt * (1.5 * c.gravity * x[SIN] + 3.0 * torque), c.max_speed)
        x[ANGLE] = x[ANGLE] + c.dt * x[RATE]
        sin_cos(x[ANGLE], &x[SIN], &x[COS])
    return 0
