# SplitMix64 (Steele, Lea and Flood, 2014), whose n-th output needs none of the earlier ones.

from libc.stdint cimport uint64_t


cdef inline uint64_t golden() noexcept nogil:
    return 0x9E3779B97F4A7C15ULL


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline uint64_t next_splitmix(uint64_t* state) noexcept nogil:
    state[0] += golden()
    return scramble(state[0])
