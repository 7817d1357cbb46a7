# An MDP as sampling sees it. Row s·A + a lists the transitions of that pair, and the last row the
# starts. The successor S means that the episode has ended.

from libc.stdint cimport int32_t, uint64_t


cdef extern from *:
    ctypedef uint64_t wide "unsigned __int128"

cdef struct Slot:
    # Walker's alias method: a draw lands on a slot, and keeps it or moves on to its alias.
    uint64_t keep  # out of 2⁶⁴
    double reward
    int32_t alias, successor

cdef struct Model:
    Py_ssize_t states, actions
    const int32_t* rows
    const Slot* slots


cdef inline Py_ssize_t transition(const Model* m, Py_ssize_t row, uint64_t random) noexcept nogil:
    cdef wide place = <wide>random * <uint64_t>(m.rows[row + 1] - m.rows[row])
    cdef Py_ssize_t slot = m.rows[row] + <Py_ssize_t>(place >> 64)
    # A mask in place of a branch, which could never be predicted.
    cdef Py_ssize_t moves = -<Py_ssize_t>(<uint64_t>place >= m.slots[slot].keep)
    return slot ^ ((slot ^ m.slots[slot].alias) & moves)
