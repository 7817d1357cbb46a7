# distutils: define_macros = REGISTERS=1
"""A planar chain of equal links in a viscous fluid, its joints under PD control.

State rows: link angles (n), their rates (n), the velocity of the centre of mass (2), the joints'
target angles (n − 1) and the position of the centre of mass (2). An action is the rate of each
target.

The accelerations come from the forces at the joints, in time proportional to n. Vectors with the
suffixes _t and _n are in a link's own frame: along it, and normal to it. Lengths are in units of
one link and forces are per unit of its mass. A force f on one end of a link accelerates that end
by diag(1, near) f, and the other end by diag(1, −far) f.
"""

from elementary cimport sin_cos
from lanes cimport clip, lanes, rows, vectors
from pgcore_api cimport pg_world


cdef enum:
    MAX_LINKS = 32

cdef struct Constants:
    # Python works out every product of constants, since here each would be redone at every step.
    Py_ssize_t links
    double dt, stiffness, damping, max_torque, speed_reward, torque_cost
    double normal_drag, tangential_drag  # negative, and per unit of mass
    double spin_per_torque, spin_drag
    double near, far, far_squared
    double per_length, speed_per_drag, rate_per_spin, rate_per_force
    double ahead[MAX_LINKS]  # the share of the mass that lies beyond the middle of each link

cdef struct Link:
    lanes sin, cos
    lanes spin  # normal acceleration of the tip from the torques on this link
    # The joint at its tail:
    lanes joint_sin, joint_cos
    lanes tt, tn, nn  # the inverse of the compliance that a force meets there
    lanes force_t, force_n  # that force, were there none at the tip

cdef struct Chain:
    # The links so far act as one body. Its tip accelerates by `free`, plus its compliance
    # (tt, tn, nn) times the force there.
    lanes tt, tn, nn, free_t, free_n
    lanes scale  # between `join` and `invert`, 1 / the determinant; (tt, tn, nn) is the adjugate
    lanes x, y  # the tip's velocity
    lanes torque  # at the tip
    lanes drag_x, drag_y, effort


cdef api int step(void* constants, pg_world* world) noexcept nogil:
    cdef const Constants* c = <Constants*>constants
    # A size known to the compiler lets it unroll the loops and keep the links in registers.
    if c.links == 2:
        advance_all(c[0], 2, world[0])
    elif c.links == 3:
        advance_all(c[0], 3, world[0])
    elif c.links == 4:
        advance_all(c[0], 4, world[0])
    elif c.links == 5:
        advance_all(c[0], 5, world[0])
    else:
        advance_all(c[0], c.links, world[0])
    return 0


cdef inline void advance_all(Constants c, Py_ssize_t n, pg_world world) noexcept nogil:
    """The structs are copies, so that the compiler need not read them again after each store."""
    cdef Py_ssize_t v
    for v in range(vectors(world.count)):
        rows(world.reward, 0, v)[0] = advance(
            &c, n, rows(world.state, world.stride, v), rows(world.action, world.stride, v))


cdef inline lanes advance(const Constants* c, Py_ssize_t n, rows state, rows action) noexcept nogil:
    """Take one semi-implicit Euler step and return its reward."""
    cdef rows angle = state, rate = state + n, velocity = state + 2 * n
    cdef rows position = velocity + (n + 1)
    cdef Link links[MAX_LINKS]
    cdef Chain chain
    cdef Py_ssize_t i

    chain.x, chain.y = c.per_length * velocity[0], c.per_length * velocity[1]
    for i in range(n):  # from the centre of mass to the tail of the first link
        sin_cos(angle[i], &links[i].sin, &links[i].cos)
        chain.x = chain.x + (c.ahead[i] * rate[i]) * links[i].sin
        chain.y = chain.y - (c.ahead[i] * rate[i]) * links[i].cos

    chain.tt, chain.tn, chain.nn = 1.0, 0.0, c.near
    chain.drag_x = chain.drag_y = chain.torque = chain.effort = 0.0
    add_link(c, n, &chain, links, state, action, True, False)
    for i in range(1, n - 1):
        add_link(c, n, &chain, links + i, state + i, action + i, False, False)
    add_link(c, n, &chain, links + (n - 1), state + (n - 1), action, False, True)

    velocity[0] = velocity[0] + c.speed_per_drag * chain.drag_x
    velocity[1] = velocity[1] + c.speed_per_drag * chain.drag_y
    for i in range(2):
        position[i] = position[i] + c.dt * velocity[i]
    turn(c, n, links, angle, rate)
    # Past 10¹⁴ rad/s the angles mean nothing, yet they may stay finite. This makes that NaN.
    return c.speed_reward * velocity[0] - c.torque_cost * chain.effort + 0.0 * (1e294 * rate[0])


cdef inline void add_link(const Constants* c, Py_ssize_t n, Chain* chain, Link* link, rows angle,
                          rows action, bint first, bint last) noexcept nogil:
    """`angle` and `action` begin at this link's own rows."""
    cdef rows rate = angle + n, target = angle + (2 * n + 2)
    cdef lanes net_torque = chain.torque
    if not last:
        chain.torque = clip(c.stiffness * (target[0] - (angle[1] - angle[0]))
                            + c.damping * (action[0] - (rate[1] - rate[0])), c.max_torque)
        target[0] = target[0] + c.dt * action[0]
        net_torque = net_torque - chain.torque
        chain.effort = chain.effort + chain.torque * chain.torque
    link.spin = c.spin_per_torque * net_torque - c.spin_drag * rate[0]
    if not first:
        invert(c, chain, link)
    if not last:  # early, so that the rest of this link's work hides the wait for the division
        join(c, chain, link, link + 1)
    apply_forces(c, chain, link, rate[0], first)


cdef inline void join(const Constants* c, Chain* chain, const Link* previous,
                      Link* link) noexcept nogil:
    """Rotate the chain's compliance into the next link's frame, and add that link's."""
    link.joint_cos = link.cos * previous.cos + link.sin * previous.sin
    link.joint_sin = link.sin * previous.cos - link.cos * previous.sin
    cdef lanes shear = (link.joint_sin * (chain.tt - chain.nn)
                        - link.joint_cos * (chain.tn + chain.tn))
    chain.tt, chain.nn = (chain.nn + c.near + link.joint_sin * shear,
                          chain.tt + 1.0 - link.joint_sin * shear)
    chain.tn = chain.tn + link.joint_cos * shear
    chain.scale = 1.0 / (chain.tt * chain.nn - chain.tn * chain.tn)


cdef inline void invert(const Constants* c, Chain* chain, Link* link) noexcept nogil:
    """Finish the joint at the link's tail, and move the chain's compliance on to its tip."""
    link.tt, link.nn = chain.tt * chain.scale, chain.nn * chain.scale
    link.tn = chain.tn * chain.scale
    chain.tt, chain.tn, chain.nn = 1.0 - link.tt, c.far * link.tn, c.near - c.far_squared * link.nn


cdef inline void apply_forces(const Constants* c, Chain* chain, Link* link, lanes rate,
                              bint first) noexcept nogil:
    """The link's drag, and the force that holds it to the chain."""
    cdef lanes half_rate = 0.5 * rate, gap_t, gap_n
    cdef lanes drag_t = c.tangential_drag * (link.cos * chain.x + link.sin * chain.y)
    cdef lanes drag_n = c.normal_drag * (half_rate + link.cos * chain.y - link.sin * chain.x)
    chain.drag_x = chain.drag_x + link.cos * drag_t - link.sin * drag_n
    chain.drag_y = chain.drag_y + link.sin * drag_t + link.cos * drag_n
    chain.x, chain.y = chain.x - rate * link.sin, chain.y + rate * link.cos
    if first:
        chain.free_t, chain.free_n = drag_t - half_rate * rate, drag_n + link.spin
        return
    # How the link's tail would accelerate away from the chain's tip, were they not joined.
    gap_t = (drag_t + half_rate * rate
             - link.joint_cos * chain.free_t - link.joint_sin * chain.free_n)
    gap_n = drag_n - link.spin - link.joint_cos * chain.free_n + link.joint_sin * chain.free_t
    link.force_t = link.tt * gap_t + link.tn * gap_n
    link.force_n = link.tn * gap_t + link.nn * gap_n
    chain.free_t = drag_t - half_rate * rate - link.force_t
    chain.free_n = drag_n + link.spin + c.far * link.force_n


cdef inline void turn(const Constants* c, Py_ssize_t n, const Link* links, rows angle,
                      rows rate) noexcept nogil:
    """Go back along the chain, fixing each joint's force and turning the links."""
    cdef lanes tail_t, tail_n, tip_t = 0.0, tip_n = 0.0, normal_forces
    cdef const Link* link
    cdef Py_ssize_t i
    for i in range(n - 1, -1, -1):
        link = &links[i]
        if i == 0:
            normal_forces = tip_n
        elif i == n - 1:
            tail_t = link.force_t
            normal_forces = tail_n = link.force_n
        else:
            tail_t = link.force_t + link.tt * tip_t - link.tn * (c.far * tip_n)
            tail_n = link.force_n + link.tn * tip_t - link.nn * (c.far * tip_n)
            normal_forces = tip_n + tail_n
        rate[i] = rate[i] + c.rate_per_spin * link.spin + c.rate_per_force * normal_forces
        angle[i] = angle[i] + c.dt * rate[i]
        if i > 0:
            tip_t = link.joint_cos * tail_t - link.joint_sin * tail_n
            tip_n = link.joint_sin * tail_t + link.joint_cos * tail_n
