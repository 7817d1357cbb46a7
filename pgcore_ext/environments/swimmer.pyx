"""A planar chain of equal links in a viscous fluid, its joints under PD control.

State rows: link angles (n), their rates (n), the velocity of the centre of mass (2), the joints'
target angles (n − 1) and the position of the centre of mass (2). An action is the rate of each
target.

The accelerations come from the forces at the joints, in time proportional to n. Vectors with the
suffixes _t and _n are in a link's own frame: along it, and normal to it. Lengths are in units of
one link and forces are per unit of its mass. A force f on one end of a link accelerates that end
by diag(1, lever + 1) f, and the other end by diag(1, 1 − lever) f.
"""

from elementary cimport sin_cos
from lanes cimport clip, lanes, rows, vectors
from pgcore_api cimport pg_world


cdef enum:
    MAX_LINKS = 32

cdef struct Constants:
    Py_ssize_t links
    double length, dt, stiffness, damping, max_torque, speed_reward, torque_cost
    double normal_drag, tangential_drag  # per unit of mass
    double spin_per_torque, spin_drag, lever

cdef struct Link:
    lanes sin, cos
    lanes spin  # normal acceleration of the tip from the torques on this link
    # The joint at its tail:
    lanes joint_sin, joint_cos
    lanes tt, tn, nn  # the adjugate, and later the inverse, of the compliance that a force meets
    lanes scale  # from one to the other
    lanes force_t, force_n  # that force, were there none at the tip

cdef struct Chain:
    # The links so far act as one body. Its tip accelerates by `free`, plus its compliance
    # (tt, tn, nn) times the force there.
    lanes tt, tn, nn, free_t, free_n
    lanes x, y  # the tip's velocity
    lanes drag_x, drag_y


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
            rows(world.reward, 0, v)[0] = advance(c, c.links, state, action)
    return 0


cdef inline lanes advance(const Constants* c, int n, rows state, rows action) noexcept nogil:
    """Take one semi-implicit Euler step and return its reward."""
    cdef rows angle = state, rate = state + n, velocity = state + 2 * n
    cdef rows target = velocity + 2, position = target + (n - 1)
    cdef double per_link = 1.0 / n, per_length = 1.0 / c.length
    cdef lanes torque = 0.0, net_torque, effort = 0.0
    cdef Link link[MAX_LINKS]
    cdef Chain chain
    cdef int i

    chain.x, chain.y = per_length * velocity[0], per_length * velocity[1]
    chain.drag_x = chain.drag_y = 0.0
    for i in range(n):  # from the centre of mass to the tail of the first link
        sin_cos(angle[i], &link[i].sin, &link[i].cos)
        chain.x = chain.x + ((1 - (i + 0.5) * per_link) * rate[i]) * link[i].sin
        chain.y = chain.y - ((1 - (i + 0.5) * per_link) * rate[i]) * link[i].cos

    for i in range(n):
        if i > 0:  # first, so that the rest of the link's work hides the wait for its division
            join(c, &chain, &link[i - 1], &link[i])
        net_torque = torque
        if i < n - 1:
            torque = clip(c.stiffness * (target[i] - (angle[i + 1] - angle[i]))
                          + c.damping * (action[i] - (rate[i + 1] - rate[i])), c.max_torque)
            target[i] = target[i] + c.dt * action[i]
            net_torque, effort = net_torque - torque, effort + torque * torque
        link[i].spin = c.spin_per_torque * net_torque - c.spin_drag * rate[i]
        extend(c, &chain, &link[i], rate[i], i == 0)

    velocity[0] = velocity[0] + (c.dt * c.length * per_link) * chain.drag_x
    velocity[1] = velocity[1] + (c.dt * c.length * per_link) * chain.drag_y
    for i in range(2):
        position[i] = position[i] + c.dt * velocity[i]
    turn(c, n, link, angle, rate)
    # Past 10¹⁴ rad/s the angles mean nothing, yet they may stay finite. This makes that NaN.
    return c.speed_reward * velocity[0] - c.torque_cost * effort + 0.0 * (1e294 * rate[0])


cdef inline void join(const Constants* c, Chain* chain, const Link* previous,
                      Link* link) noexcept nogil:
    """Rotate the chain's compliance into the next link's frame, add that link's, and invert."""
    link.joint_cos = link.cos * previous.cos + link.sin * previous.sin
    link.joint_sin = link.sin * previous.cos - link.cos * previous.sin
    cdef lanes shear = (link.joint_sin * (chain.tt - chain.nn)
                        - link.joint_cos * (chain.tn + chain.tn))
    link.nn = chain.tt + 1.0 - link.joint_sin * shear
    link.tn = chain.tn + link.joint_cos * shear
    link.tt = chain.nn + (c.lever + 1) + link.joint_sin * shear
    link.scale = 1.0 / (link.tt * link.nn - link.tn * link.tn)


cdef inline void extend(const Constants* c, Chain* chain, Link* link, lanes rate,
                        bint first) noexcept nogil:
    """Add a link, with its drag, to the chain."""
    cdef double far = c.lever - 1
    cdef lanes half_rate = 0.5 * rate, gap_t, gap_n
    cdef lanes drag_t = -c.tangential_drag * (link.cos * chain.x + link.sin * chain.y)
    cdef lanes drag_n = -c.normal_drag * (half_rate + link.cos * chain.y - link.sin * chain.x)
    chain.drag_x = chain.drag_x + link.cos * drag_t - link.sin * drag_n
    chain.drag_y = chain.drag_y + link.sin * drag_t + link.cos * drag_n
    chain.x, chain.y = chain.x - rate * link.sin, chain.y + rate * link.cos
    if first:
        chain.tt, chain.tn, chain.nn = 1.0, 0.0, c.lever + 1
        chain.free_t, chain.free_n = drag_t - half_rate * rate, drag_n + link.spin
        return
    # How the link's tail would accelerate away from the chain's tip, were they not joined.
    gap_t = (drag_t + half_rate * rate
             - link.joint_cos * chain.free_t - link.joint_sin * chain.free_n)
    gap_n = drag_n - link.spin - link.joint_cos * chain.free_n + link.joint_sin * chain.free_t
    link.tt, link.tn, link.nn = link.tt * link.scale, link.tn * link.scale, link.nn * link.scale
    link.force_t = link.tt * gap_t + link.tn * gap_n
    link.force_n = link.tn * gap_t + link.nn * gap_n
    chain.tt, chain.tn, chain.nn = 1.0 - link.tt, far * link.tn, c.lever + 1 - (far * far) * link.nn
    chain.free_t = drag_t - half_rate * rate - link.force_t
    chain.free_n = drag_n + link.spin + far * link.force_n


cdef inline void turn(const Constants* c, int n, const Link* links, rows angle,
                      rows rate) noexcept nogil:
    """Go back along the chain, fixing each joint's force and turning the links."""
    cdef double far = c.lever - 1
    cdef lanes tail_t, tail_n, tip_t = 0.0, tip_n = 0.0, normal_forces
    cdef const Link* link
    cdef int i
    for i in range(n - 1, -1, -1):
        link = &links[i]
        if i == 0:
            normal_forces = tip_n
        elif i == n - 1:
            tail_t = link.force_t
            normal_forces = tail_n = link.force_n
        else:
            tail_t = link.force_t + link.tt * tip_t - link.tn * (far * tip_n)
            tail_n = link.force_n + link.tn * tip_t - link.nn * (far * tip_n)
            normal_forces = tip_n + tail_n
        rate[i] = rate[i] + (2 * c.dt) * link.spin + (2 * c.dt * c.lever) * normal_forces
        angle[i] = angle[i] + c.dt * rate[i]
        if i > 0:
            tip_t = link.joint_cos * tail_t - link.joint_sin * tail_n
            tip_n = link.joint_sin * tail_t + link.joint_cos * tail_n
