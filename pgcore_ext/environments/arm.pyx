"""A planar arm whose joints follow commanded rates. State rows: the joint angles, their rates."""

from elementary cimport sin_cos
from lanes cimport lanes, rows, vectors
from pgcore_api cimport pg_world


cdef struct Constants:
    Py_ssize_t links, via_step, goal_step
    double dt, response, via_x, via_y, goal_x, goal_y, miss_cost, speed_cost, effort_cost
    double start[1]  # each joint's angle


cdef api int reset(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t v, i
    for v in range(vectors(world.count)):
        for i in range(c.links):
            rows(world.state, world.stride, v)[i] = (&c.start[0])[i]
    return 0


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t steps = world.step + 1, v, i
    cdef rows angle, rate, action
    cdef lanes speed, cost
    for v in range(vectors(world.count)):
        angle, action = rows(world.state, world.stride, v), rows(world.action, world.stride, v)
        rate, speed = angle + c.links, 0.0
        for i in range(c.links):
            rate[i] = rate[i] + c.response * (action[i] - rate[i])
            angle[i] = angle[i] + c.dt * rate[i]
            speed = speed + rate[i] * rate[i]
        cost = (c.effort_cost * c.dt) * speed
        if steps == c.via_step:
            cost = cost + c.miss_cost * squared_miss(angle, c.links, c.via_x, c.via_y)
        if steps == c.goal_step:
            cost = cost + c.miss_cost * squared_miss(angle, c.links, c.goal_x, c.goal_y)
            cost = cost + c.speed_cost * speed
            rows(world.ended, 0, v)[0] = 1.0
        rows(world.reward, 0, v)[0] = -cost
    return 0


cdef lanes squared_miss(rows angle, Py_ssize_t links, double target_x,
                        double target_y) noexcept nogil:
    cdef lanes x = -target_x, y = -target_y, heading = 0.0, sine, cosine
    cdef Py_ssize_t i
    for i in range(links):
        heading = heading + angle[i]
        sin_cos(heading, &sine, &cosine)
        x, y = x + cosine * (1.0 / links), y + sine * (1.0 / links)
    return x * x + y * y
