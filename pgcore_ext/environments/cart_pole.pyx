"""A pole balanced on a cart. State rows: position, velocity, angle and its rate."""

from elementary cimport sin_cos
from lanes cimport lanes, less, maximum, rows, vectors, where
from pgcore_api cimport pg_world


cdef enum:
    POSITION, VELOCITY, ANGLE, RATE

cdef struct Constants:
    double gravity, half_length, dt, max_position, max_angle
    double push, pole_share  # the force and the pole's mass, over the total mass


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef Py_ssize_t v, i
    cdef rows x
    world.random.uniform(world.random, world.state, 4)
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        for i in range(4):
            x[i] = 0.1 * x[i] - 0.05
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef Constants c = (<Constants*>constants)[0]
    cdef double lever = c.pole_share * c.half_length
    cdef Py_ssize_t v
    cdef rows x
    cdef lanes sine, cosine, inverse_inertia, drive, turn, excess
    for v in range(vectors(world.count)):
        x = rows(world.state, world.stride, v)
        sin_cos(x[ANGLE], &sine, &cosine)
        inverse_inertia = 1.0 / (c.half_length * 4 / 3 - lever * cosine * cosine)
        drive = where(less(rows(world.action, 0, v)[0], 0.5), -c.push, c.push)
        drive = drive + lever * x[RATE] * x[RATE] * sine
        turn = (c.gravity * sine - cosine * drive) * inverse_inertia
        x[POSITION], x[ANGLE] = x[POSITION] + c.dt * x[VELOCITY], x[ANGLE] + c.dt * x[RATE]
        x[VELOCITY] = x[VELOCITY] + c.dt * (drive - lever * cosine * turn)
        x[RATE] = x[RATE] + c.dt * turn
        excess = maximum(maximum(x[POSITION], -x[POSITION]) - c.max_position,
                         maximum(x[ANGLE], -x[ANGLE]) - c.max_angle)
        rows(world.reward, 0, v)[0] = 1.0
        rows(world.ended, 0, v)[0] = where(less(0.0, excess), 1.0, 0.0)
    return 0
