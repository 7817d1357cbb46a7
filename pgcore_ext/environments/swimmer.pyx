"""A planar chain of equal links in a viscous fluid, its joints under PD control.

State rows: link angles (n), their rates (n), the velocity of the centre of mass (2), the joints'
target angles (n − 1) and the position of the centre of mass (2). An action is the rate of each
target.

The accelerations come from the forces at the joints, in time proportional to n. Vectors with the
suffixes _t and _n are in a link's own frame: along it, and normal to it. Lengths are in units of
one link and forces are per unit of its mass.
"""

from elementary cimport sin_cos
from lanes cimport clip, lanes, rows, vectors
from pgcore_api cimport pg_world


cdef enum:
    MAX_LINKS = 32

cdef struct Constants:
    double links, mass, length, inertia, normal_drag, tangential_drag, dt
    double stiffness, damping, max_torque, speed_reward, torque_cost

cdef struct Link:
    lanes sin, cos
    lanes spin  # normal acceleration of the tip from the torques on this link
    lanes tip_t, tip_n, tail_t, tail_n  # how the two ends would accelerate without joints

cdef struct Joint:
    lanes sin, cos  # of its angle
    lanes force_t, force_n  # its force, were there none at the next joint
    lanes tt, tn, nn  # the inverse of the compliance that this force meets


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    cdef Py_ssize_t v
    cdef rows state, action
    for v in range(vectors(world.count)):
        state, action = rows(world.state, world.stride, v), rows(world.action, world.stride, v)
        # A size known to the compiler lets it unroll the loops and keep the links in registers.
        if c.links == 3:
            rows(world.reward, 0, v)[0] = advance(c, 3, state, action)
        else:
            rows(world.reward, 0, v)[0] = advance(c, <int>c.links, state, action)
    return 0


cdef inline lanes advance(const Constants* c, int n, rows state, rows action) noexcept nogil:
    """Take one semi-implicit Euler step and return its reward."""
    cdef rows angle = state, rate = state + n, velocity = state + 2 * n
    cdef rows target = velocity + 2, position = target + (n - 1)
    cdef Link link[MAX_LINKS]
    cdef int i

    for i in range(n):
        sin_cos(angle[i], &link[i].sin, &link[i].cos)
    cdef lanes effort = drive(c, n, angle, rate, target, action, link)
    drag(c, n, rate, velocity, link)
    turn(c, n, link, rate)
    for i in range(n):
        angle[i] = angle[i] + c.dt * rate[i]
    for i in range(2):
        position[i] = position[i] + c.dt * velocity[i]
    return c.speed_reward * velocity[0] - c.torque_cost * effort


cdef inline lanes drive(const Constants* c, int n, rows angle, rows rate, rows target, rows action,
                        Link* link) noexcept nogil:
    """Set each link's spin from the PD torques, move the targets, and return ‖u‖²."""
    cdef double per_torque = 0.5 / c.inertia
    cdef double per_rate = per_torque * c.normal_drag * c.length * c.length / 12
    cdef lanes torque, previous = 0.0, effort = 0.0
    cdef int i
    for i in range(n - 1):
        torque = clip(c.stiffness * (target[i] - (angle[i + 1] - angle[i]))
                      + c.damping * (action[i] - (rate[i + 1] - rate[i])), c.max_torque)
        target[i] = target[i] + c.dt * action[i]
        link[i].spin = per_torque * (previous - torque) - per_rate * rate[i]
        effort = effort + torque * torque
        previous = torque
    link[n - 1].spin = per_torque * previous - per_rate * rate[n - 1]
    return effort


cdef inline void drag(const Constants* c, int n, rows rate, rows velocity,
                      Link* link) noexcept nogil:
    """Set the free accelerations of each link's ends, and advance the centre's velocity."""
    cdef double normal_drag = c.normal_drag / c.mass, tangential_drag = c.tangential_drag / c.mass
    cdef double per_link = 1.0 / n, per_length = 1.0 / c.length
    cdef lanes x = per_length * velocity[0], y = per_length * velocity[1]
    cdef lanes sum_x = 0.0, sum_y = 0.0, half_rate, drag_t, drag_n
    cdef Link* own
    cdef int i

    for i in range(n):  # from the centre of mass to the tail of the first link
        x = x + (1 - (i + 0.5) * per_link) * (rate[i] * link[i].sin)
        y = y - (1 - (i + 0.5) * per_link) * (rate[i] * link[i].cos)
    for i in range(n):
        own, half_rate = &link[i], 0.5 * rate[i]
        drag_t = -tangential_drag * (own.cos * x + own.sin * y)
        drag_n = -normal_drag * (half_rate + own.cos * y - own.sin * x)
        sum_x = sum_x + own.cos * drag_t - own.sin * drag_n
        sum_y = sum_y + own.sin * drag_t + own.cos * drag_n
        own.tip_t, own.tip_n = drag_t - half_rate * rate[i], drag_n + own.spin
        own.tail_t, own.tail_n = drag_t + half_rate * rate[i], drag_n - own.spin
        x, y = x - rate[i] * own.sin, y + rate[i] * own.cos
    velocity[0] = velocity[0] + (c.dt * c.length * per_link) * sum_x
    velocity[1] = velocity[1] + (c.dt * c.length * per_link) * sum_y


cdef inline void turn(const Constants* c, int n, const Link* link, rows rate) noexcept nogil:
    """Find the forces that hold the joints together, and advance the rates.

    A force f on one end of a link accelerates that end by diag(1, near) f and the other end by
    diag(1, −far) f. Going forward, the links so far act as one body whose tip accelerates by
    `free` plus the compliance (tt, tn, nn) times the force on it. Going back fixes the forces.
    """
    cdef double lever = c.mass * c.length * c.length / (4 * c.inertia)
    cdef double near = lever + 1, far = lever - 1
    cdef lanes tt = 1.0, tn = 0.0, nn = near, free_t = link[0].tip_t, free_n = link[0].tip_n
    cdef lanes shear, inverse, gap_t, gap_n, tail_t, tail_n, tip_t = 0.0, tip_n = 0.0
    cdef Joint joint[MAX_LINKS]
    cdef Joint* j
    cdef int i

    for i in range(1, n):
        j = &joint[i]
        j.cos = link[i].cos * link[i - 1].cos + link[i].sin * link[i - 1].sin
        j.sin = link[i].sin * link[i - 1].cos - link[i].cos * link[i - 1].sin
        # Rotate into this link's frame and add the compliance of its tail.
        shear = j.sin * (tt - nn) - j.cos * (tn + tn)
        tt, tn, nn = tt + 1.0 - j.sin * shear, -tn - j.cos * shear, nn + near + j.sin * shear
        gap_t = link[i].tail_t - j.cos * free_t - j.sin * free_n
        gap_n = link[i].tail_n - j.cos * free_n + j.sin * free_t
        inverse = 1.0 / (tt * nn - tn * tn)
        j.tt, j.tn, j.nn = nn * inverse, -tn * inverse, tt * inverse
        j.force_t, j.force_n = j.tt * gap_t + j.tn * gap_n, j.tn * gap_t + j.nn * gap_n
        tt, tn, nn = 1.0 - j.tt, far * j.tn, near - (far * far) * j.nn
        free_t, free_n = link[i].tip_t - j.force_t, link[i].tip_n + far * j.force_n

    for i in range(n - 1, 0, -1):
        j = &joint[i]
        tail_t, tail_n = j.force_t, j.force_n
        if i < n - 1:
            tail_t = tail_t + j.tt * tip_t - j.tn * (far * tip_n)
            tail_n = tail_n + j.tn * tip_t - j.nn * (far * tip_n)
        rate[i] = rate[i] + (2 * c.dt) * (link[i].spin + lever * (tip_n + tail_n))
        tip_t, tip_n = j.cos * tail_t - j.sin * tail_n, j.sin * tail_t + j.cos * tail_n
    rate[0] = rate[0] + (2 * c.dt) * (link[0].spin + lever * tip_n)
