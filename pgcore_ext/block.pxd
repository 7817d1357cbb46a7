# The memory of a block of rollouts that step together, and its compaction as episodes end.
#
# Each rollout has a slot: a column of the [row][slot] buffers. Ended episodes are swapped behind
# the live ones whenever that frees a whole vector. The steps between two compactions are a phase.

from libc.string cimport memset

from interrupts cimport Watch
from lanes cimport vectors
from noise cimport STREAM_ROWS, Streams
from pgcore_api cimport pg_agent, pg_environment, pg_policy, pg_world


cdef enum:
    ALIGNMENT = 16  # a multiple of 64 bytes and of every build's LANES
    MAX_SLOTS = 384  # of a block that is compacted
    FEW_PARAMETERS = 256  # as in blocks.py

cdef struct Swap:
    int live, ended

cdef struct Phase:
    Py_ssize_t first_step, count
    int first_swap  # of those that followed it

cdef struct Block:
    const pg_environment* environment
    const pg_policy* policy
    Py_ssize_t horizon
    bint shared  # whether all rollouts have the same parameters
    bint scored  # whether every step is kept for the score
    Py_ssize_t size, stride, steps
    int status  # the latest that the environment returned
    pg_world world
    pg_agent agent
    Streams environment_noise, action_noise, parameter_noise
    # Rows from world.state to `length` follow a rollout forward in time, and those from `theta`
    # to the end of `terms` follow it back.
    double* identity  # the rollout's place in the block before any swap
    double* theta
    double* returns
    double* length
    double* credit
    double* terms
    # A row or more for every step, or for the latest one unless `scored`.
    double* rewards
    double* noises
    double* observations
    double* traces
    Watch watch
    int phases, swaps
    Phase phase[MAX_SLOTS]
    Swap swap[MAX_SLOTS]


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


cdef inline Py_ssize_t lay_out(Block* b, Py_ssize_t size, double* memory) noexcept nogil:
    """Divide `memory` among the buffers, and return how many doubles they take."""
    cdef Py_ssize_t kept = b.horizon if b.scored else 1, used = 0
    b.size, b.stride = size, padded(size)
    b.world.state = take(b, memory, &used, b.environment.states)
    b.world.ended = take(b, memory, &used, 1)
    b.agent.memory = take(b, memory, &used, b.policy.memories)
    b.environment_noise.state = take(b, memory, &used, STREAM_ROWS)
    b.action_noise.state = take(b, memory, &used, STREAM_ROWS)
    b.identity = take(b, memory, &used, 1)
    b.theta = take(b, memory, &used, 0 if b.shared else b.policy.parameters)
    b.returns = take(b, memory, &used, 1)
    b.length = take(b, memory, &used, 1)
    b.credit = take(b, memory, &used, 1)
    b.terms = take(b, memory, &used, b.policy.parameters if b.scored else 0)
    b.parameter_noise.state = take(b, memory, &used, STREAM_ROWS)
    b.world.action = b.agent.action = take(b, memory, &used, b.environment.actions)
    b.world.scratch = take(b, memory, &used, b.environment.scratch)
    b.rewards = take(b, memory, &used, kept)
    b.noises = take(b, memory, &used, kept * b.policy.noises)
    b.observations = take(b, memory, &used, (1 if b.policy.traces else kept) * b.policy.inputs)
    b.traces = take(b, memory, &used, b.scored * kept * b.policy.traces)
    b.agent.scratch = take(b, memory, &used, (b.policy.scratch + b.stride - 1) // b.stride)
    return used


cdef inline double* take(const Block* b, double* memory, Py_ssize_t* used,
                         Py_ssize_t n_rows) noexcept nogil:
    used[0] += n_rows * b.stride
    return memory + used[0] - n_rows * b.stride if memory else NULL


cdef inline void clear(Block* b) noexcept nogil:
    """Start `size` episodes. The padding behind them counts as ended."""
    cdef Py_ssize_t slot
    memset(b.world.state, 0, (b.rewards - b.world.state) * sizeof(double))
    for slot in range(b.stride):
        b.identity[slot] = slot
        b.length[slot] = b.horizon if slot < b.size else 0
        b.world.ended[slot] = slot >= b.size
    b.world.stride = b.agent.stride = b.stride
    b.steps = b.phases = b.swaps = 0
    begin_phase(b, b.size)


cdef inline void turn_to(Block* b, Py_ssize_t step) noexcept nogil:
    """Point the environment and the policy at a step's rows."""
    cdef Py_ssize_t offset = step * b.stride if b.scored else 0
    b.world.step = b.agent.step = step
    b.world.reward = b.rewards + offset
    b.agent.noise = b.noises + offset * b.policy.noises
    b.agent.observation = b.observations + (0 if b.policy.traces else offset) * b.policy.inputs
    b.agent.trace = b.traces + offset * b.policy.traces if b.scored and b.policy.traces else NULL


cdef inline void begin_phase(Block* b, Py_ssize_t count) noexcept nogil:
    b.phase[b.phases] = Phase(b.steps, count, b.swaps)
    b.phases += 1
    b.world.count = b.agent.count = b.environment_noise.count = b.action_noise.count = count


cdef inline void compact(Block* b, Py_ssize_t live) noexcept nogil:
    """Move the `live` episodes to the front, if that saves a vector."""
    cdef int slot, back = b.world.count - 1, first = b.swaps
    if vectors(live) == vectors(b.world.count) or b.environment.capacity:
        return
    for slot in range(live):
        if b.length[slot] <= b.steps:
            while b.length[back] <= b.steps:
                back -= 1
            b.swap[b.swaps] = Swap(back, slot)
            b.swaps += 1
            back -= 1
    exchange(b, first, b.swaps, b.world.state, b.credit)
    begin_phase(b, live)


cdef inline void exchange(const Block* b, int first, int last, double* row,
                          const double* end) noexcept nogil:
    """Apply some swaps to the rows up to `end`. Doing so again undoes them."""
    cdef int i
    cdef Swap swap
    while row < end:
        for i in range(first, last):
            swap = b.swap[i]
            row[swap.live], row[swap.ended] = row[swap.ended], row[swap.live]
        row += b.stride
