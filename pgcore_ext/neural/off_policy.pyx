"""Minibatch updates of an actor and its critic, from replayed steps. A minibatch is one block.

The critic gives quantiles of the return (Dabney et al., 2018): of the action that is among its
inputs, or of each choice in turn. Its targets leave out the highest few, which would otherwise
feed on their own errors (Kuznetsov et al., 2020).
"""

from libc.math cimport exp as exponential
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from interrupts cimport Watch, watch
from neural.floats cimport forbid, gather, is_choice, load, log, softmax, within
from splitmix cimport next_splitmix

include "network.pxi"


cdef extern from *:
    void __builtin_prefetch(const void* address) nogil

cdef struct Columns:
    # Where each begins in a row of the replay. The features come first.
    Py_ssize_t mask, action, reward, discount, jump, width

cdef struct Settings:
    # off_policy.py explains them.
    Py_ssize_t actor_period, quantiles, kept, choices
    float target_rate, smoothing, restoring, shrinking, entropy, temperature_rate
    Adam actor, critic

cdef enum:
    MOST_TRIES = 64  # to draw a step, and not the row after an episode's last
    COLDEST = -9  # logarithms of the temperature
    HOTTEST = 2


@cython.final
cdef class Trainer:
    """Each column of `replay` is read as (x − origin) × factor. Actions lie within `limits`."""

    cdef Settings s
    cdef Columns c
    cdef const float[:, ::1] replay, limits
    cdef const float[::1] origins, factors, normals
    cdef Network actor, critic, target
    cdef uint64_t random
    cdef Py_ssize_t actions  # numbers in a continuous one, or else 0
    cdef floats* now  # a block of rows
    cdef floats* later  # and of those that their returns reach to
    cdef floats* targets
    cdef floats* preferences
    cdef readonly double log_temperature

    def __init__(self, Settings settings, Columns columns, replay, origins, factors, limits,
                 normals, networks, double log_temperature, uint64_t key):
        self.s, self.c, self.replay, self.limits = settings, columns, replay, limits
        self.origins, self.factors, self.normals = origins, factors, normals
        self.actor, self.critic, self.target = networks
        self.log_temperature, self.random = log_temperature, key
        self.actions = 0 if settings.choices else columns.reward - columns.action
        self.now = self.critic.own(columns.width * BLOCK)
        self.later = self.critic.own(columns.width * BLOCK)
        self.targets = self.critic.own(settings.quantiles * BLOCK)
        self.preferences = self.critic.own(settings.choices * BLOCK)

    def train(self, Py_ssize_t minibatches):
        cdef Watch watching = Watch(0, 0)
        cdef Py_ssize_t _
        with nogil:
            for _ in range(minibatches):
                watch(&watching, 100 * self.critic.size)
                self.update(self.critic.steps % self.s.actor_period == 0)

    cdef void update(self, bint with_actor) noexcept nogil:
        self.sample()
        self.find_targets()
        self.fit_critic()
        if with_actor and self.actions:
            self.improve_actions()
        elif with_actor:
            self.improve_choices()
        self.critic.descend(self.s.critic)
        self.target.follow(self.critic, self.s.target_rate)

    cdef void sample(self) noexcept nogil:
        cdef Py_ssize_t samples[BLOCK]
        cdef Py_ssize_t successors[BLOCK]
        cdef Py_ssize_t last = self.replay.shape[0] - 1, b, _
        cdef float jump = 0
        for b in range(BLOCK):
            samples[b] = self.draw_row()
        for b in range(BLOCK):
            for _ in range(MOST_TRIES):
                jump = self.replay[samples[b], self.c.jump]
                if jump >= 1:
                    break
                samples[b] = self.draw_row()
            successors[b] = min(last, samples[b] + <Py_ssize_t>min(<float>last, max(0, jump)))
        self.read(samples, self.c.width, self.now)
        self.read(successors, self.c.action, self.later)

    cdef Py_ssize_t draw_row(self) noexcept nogil:
        cdef Py_ssize_t row = (next_splitmix(&self.random) >> 32) * self.replay.shape[0] >> 32
        __builtin_prefetch(&self.replay[row, 0])
        __builtin_prefetch(&self.replay[row, self.c.jump])
        return row

    cdef void read(self, const Py_ssize_t* samples, Py_ssize_t columns, floats* x) noexcept nogil:
        cdef Py_ssize_t i, at
        gather(&self.replay[0, 0], self.c.width, samples, columns, x)
        for i in range(columns):
            for at in range(i * row_step(), (i + 1) * row_step()):
                x[at] = (x[at] - self.origins[i]) * self.factors[i]

    cdef void act(self, floats* block) noexcept nogil:
        """Leave in the actor's outputs its probabilities, or in the block its action, smoothed."""
        cdef floats* outputs = self.actor.outputs
        cdef floats* actions = block + self.c.action * row_step()
        cdef Py_ssize_t j, v, at
        cdef const float* normals
        cdef float low, high
        memcpy(self.actor.inputs, block, self.c.mask * BLOCK * sizeof(float))
        self.actor.forward()
        if self.s.choices:
            self.to_probabilities(outputs, block)
        for j in range(self.actions):
            low, high = self.limits[0, j], self.limits[1, j]
            normals = &self.normals[next_splitmix(&self.random) % (self.normals.shape[0] - BLOCK)]
            for v in range(row_step()):
                at = j * row_step() + v
                actions[at] = within(outputs[at], low, high)
                actions[at] = actions[at] + self.s.smoothing * load(normals + v * WIDTH)
                actions[at] = within(actions[at], low, high)

    cdef void to_probabilities(self, floats* logits, const floats* block) noexcept nogil:
        cdef Py_ssize_t v
        forbid(logits, block + self.c.mask * row_step(), self.c.action - self.c.mask)
        for v in range(row_step()):
            softmax(logits + v, self.s.choices)

    cdef void judge(self, Network critic, const floats* block) noexcept nogil:
        """Continuous actions have no mask, so they follow the features."""
        memcpy(critic.inputs, block, (self.c.mask + self.actions) * BLOCK * sizeof(float))
        critic.forward()

    cdef void find_targets(self) noexcept nogil:
        cdef const floats* rewards = self.now + self.c.reward * row_step()
        cdef const floats* discounts = self.now + self.c.discount * row_step()
        cdef Py_ssize_t each = self.s.quantiles * row_step(), at, j, v
        cdef floats value
        self.act(self.later)
        self.judge(self.target, self.later)
        for at in range(each):
            v, value = at % row_step(), self.target.outputs[at] if self.actions else zero()
            for j in range(self.s.choices):
                value = fused(self.actor.outputs[j * row_step() + v],
                              self.target.outputs[j * each + at], value)
            self.targets[at] = rewards[v] + discounts[v] * value

    cdef void fit_critic(self) noexcept nogil:
        """By the quantile Huber loss."""
        cdef const floats* actions = self.now + self.c.action * row_step()
        cdef Py_ssize_t each = self.s.quantiles * row_step(), at, j, k, v
        cdef float level, share = 2.0 / (BLOCK * self.s.kept * self.s.quantiles)
        cdef floats value, error, over, under, slope
        self.judge(self.critic, self.now)
        for at in range(each):
            v, value = at % row_step(), self.critic.outputs[at] if self.actions else zero()
            for j in range(self.s.choices):
                value = fused(is_choice(actions[v], j), self.critic.outputs[j * each + at], value)
            over, under = zero(), zero()
            for k in range(self.s.kept):
                error = value - self.targets[k * row_step() + v]
                over, under = over + within(error, 0, 1), under + within(error, -1, 0)
            level = (at // row_step() + 0.5) / self.s.quantiles
            slope = share * ((1 - level) * over + level * under)
            self.critic.output_deltas[at] = slope
            for j in range(self.s.choices):
                self.critic.output_deltas[j * each + at] = is_choice(actions[v], j) * slope
        self.critic.backward(True)

    cdef void improve_actions(self) noexcept nogil:
        """Up the critic's slope (Silver et al., 2014), except where that leads out of bounds."""
        cdef const floats* slopes = self.critic.deltas + self.c.action * row_step()
        cdef floats mean, beyond, slope
        cdef Py_ssize_t j, at
        self.act(self.now)
        self.judge(self.critic, self.now)
        for at in range(self.s.quantiles * row_step()):
            self.critic.output_deltas[at] = every(-1.0 / self.s.quantiles)
        self.critic.backward(False, self.actions)
        for at in range(self.actions * row_step()):
            j, mean = at // row_step(), self.actor.outputs[at]
            beyond = mean - within(mean, self.limits[0, j], self.limits[1, j])
            slope = select(below(slopes[at] * beyond, zero()), zero(), slopes[at])
            self.actor.output_deltas[at] = (
                slope + self.s.restoring * beyond + self.s.shrinking * mean) / <float>BLOCK
        self.actor.backward(True)
        self.actor.descend(self.s.actor)

    cdef void improve_choices(self) noexcept nogil:
        """Towards the softmax of the values that the critic has just given."""
        cdef float sharpness = exponential(-self.log_temperature) / self.s.quantiles
        cdef const floats* mask = self.now + self.c.mask * row_step()
        cdef double lacking = 0  # entropy
        cdef floats total, entropy, allowed, chance
        cdef Py_ssize_t j, q, v, at
        for at in range(self.s.choices * row_step()):
            j, v, total = at // row_step(), at % row_step(), zero()
            for q in range(self.s.quantiles):
                total = total + self.critic.outputs[(j * self.s.quantiles + q) * row_step() + v]
            self.preferences[at] = sharpness * total
        self.to_probabilities(self.preferences, self.now)
        self.act(self.now)
        for v in range(row_step()):
            entropy, allowed = zero(), zero()
            for j in range(self.s.choices):
                at = j * row_step() + v
                chance = self.preferences[at]
                self.actor.output_deltas[at] = (self.actor.outputs[at] - chance) / <float>BLOCK
                entropy = entropy - chance * log(chance)
                allowed = allowed + (mask[at] if self.c.action > self.c.mask else every(1))
            lacking += total_of(self.s.entropy * log(highest(allowed, every(1))) - entropy) / BLOCK
        self.actor.backward(True)
        self.actor.descend(self.s.actor)
        self.log_temperature += self.s.temperature_rate * lacking
        self.log_temperature = min(<double>HOTTEST, max(<double>COLDEST, self.log_temperature))
