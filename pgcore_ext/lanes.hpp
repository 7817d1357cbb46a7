// `lanes` holds one double for each of LANES rollouts. Its operators let a Cython kernel read
// like the scalar equations.
#pragma once
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure")  // interleaves independent chains
#endif
#include <cstddef>
#include <cstdint>
#include <utility>
#include <xsimd/xsimd.hpp>

#define PG_INLINE inline __attribute__((always_inline, flatten))

// Lanes would pass through memory on every call, so `cdef inline` is made binding.
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

// Two registers at once halve the cost of running a short loop. A kernel whose loop is long enough
// to fill the processor may ask for one.
#ifndef REGISTERS
#define REGISTERS 2
#endif
constexpr int LANES = REGISTERS * xsimd::batch<double>::size;

#define PG_EACH _Pragma("GCC unroll 4") for (int k = 0; k < REGISTERS; ++k)
#define PG_RETURN(type, expression)  \
    type out;                        \
    PG_EACH out.r[k] = (expression); \
    return out

template <class Register>
struct pack {
    Register r[REGISTERS];
    pack() = default;
    PG_INLINE pack(typename Register::value_type x) { PG_EACH r[k] = Register(x); }
    // Copying register by register keeps the compiler from calling memcpy.
    PG_INLINE pack(const pack& other) { PG_EACH r[k] = other.r[k]; }
    PG_INLINE void operator=(const pack& other) { PG_EACH r[k] = other.r[k]; }
};
using lanes = pack<xsimd::batch<double>>;
using lane_bits = pack<xsimd::batch<uint64_t>>;
using lane_flags = pack<xsimd::batch_bool<double>>;

#define PG_BINARY(result, name, type, expression) \
    PG_INLINE result name(const type& a, const type& b) { PG_RETURN(result, expression); }
#define PG_OPERATOR(type, op) PG_BINARY(type, operator op, type, a.r[k] op b.r[k])
#define PG_UNARY(name, function) \
    PG_INLINE lanes name(const lanes& a) { PG_RETURN(lanes, function(a.r[k])); }

PG_OPERATOR(lanes, +) PG_OPERATOR(lanes, -) PG_OPERATOR(lanes, *) PG_OPERATOR(lanes, /)
PG_OPERATOR(lane_bits, +) PG_OPERATOR(lane_bits, ^) PG_OPERATOR(lane_bits, |)
PG_OPERATOR(lane_bits, &)
PG_BINARY(lanes, minimum, lanes, xsimd::min(a.r[k], b.r[k]))
PG_BINARY(lanes, maximum, lanes, xsimd::max(a.r[k], b.r[k]))
PG_BINARY(lane_flags, less, lanes, a.r[k] < b.r[k])
PG_UNARY(operator-, -)

// √x is for positive x. AVX-512 refines its 14-bit estimate sooner than its divider finishes.
#if XSIMD_WITH_AVX512F
PG_INLINE lane_bits rotate_left(const lane_bits& a, int n) {
    PG_RETURN(lane_bits, _mm512_rolv_epi64(a.r[k], _mm512_set1_epi64(n)));
}
PG_UNARY(rough_inverse_root, xsimd::rsqrt)
PG_INLINE lanes root(const lanes& x) {
    const lanes inverse = rough_inverse_root(x), guess = x * inverse, error = 1.0 - guess * inverse;
    return guess + (guess * error) * (0.5 + error * (0.375 + error * 0.3125));
}
#else
PG_INLINE lane_bits rotate_left(const lane_bits& a, int n) {
    PG_RETURN(lane_bits, (a.r[k] << n) | (a.r[k] >> (64 - n)));
}
PG_UNARY(root, xsimd::sqrt)
#endif

// a b + c. The compiler fuses these by itself, but not alike in every copy of a loop.
PG_INLINE lanes multiply_add(const lanes& a, const lanes& b, const lanes& c) {
    PG_RETURN(lanes, xsimd::fma(a.r[k], b.r[k], c.r[k]));
}
PG_INLINE lanes where(const lane_flags& flag, const lanes& a, const lanes& b) {
    PG_RETURN(lanes, xsimd::select(flag.r[k], a.r[k], b.r[k]));
}
PG_INLINE lane_bits operator<<(const lane_bits& a, int n) { PG_RETURN(lane_bits, a.r[k] << n); }
PG_INLINE lane_bits operator>>(const lane_bits& a, int n) { PG_RETURN(lane_bits, a.r[k] >> n); }
PG_INLINE lane_bits to_bits(const lanes& a) {
    PG_RETURN(lane_bits, xsimd::bitwise_cast<uint64_t>(a.r[k]));
}
PG_INLINE lanes from_bits(const lane_bits& a) {
    PG_RETURN(lanes, xsimd::bitwise_cast<double>(a.r[k]));
}
PG_INLINE double across(const lanes& a) {
    auto sum = a.r[0];
    PG_EACH if (k) sum += a.r[k];
    return xsimd::reduce_add(sum);
}
PG_INLINE bool any_nan(const lanes& a) {
    auto flags = a.r[0] != a.r[0];
    PG_EACH if (k) flags = flags | (a.r[k] != a.r[k]);
    return xsimd::any(flags);
}

// Plain arrays of n doubles. The rounding of these does not depend on where the arrays lie.
using batch = xsimd::batch<double>;

PG_INLINE double dot(const double* x, const double* y, std::ptrdiff_t n) {
    const std::ptrdiff_t whole = n - n % batch::size;
    batch partial(0.0);
    double tail = 0.0;
    for (std::ptrdiff_t i = 0; i < whole; i += batch::size)
        partial += batch::load_unaligned(x + i) * batch::load_unaligned(y + i);
    for (std::ptrdiff_t i = whole; i < n; ++i) tail += x[i] * y[i];
    return xsimd::reduce_add(partial) + tail;
}

// The sum of x − origin.
PG_INLINE double excess(const double* x, std::ptrdiff_t n, double origin) {
    const std::ptrdiff_t whole = n - n % batch::size;
    batch partial(0.0);
    double tail = 0.0;
    for (std::ptrdiff_t i = 0; i < whole; i += batch::size)
        partial += batch::load_unaligned(x + i) - origin;
    for (std::ptrdiff_t i = whole; i < n; ++i) tail += x[i] - origin;
    return xsimd::reduce_add(partial) + tail;
}

// x = (x − origin − offset) scale
PG_INLINE void rescale(double* x, std::ptrdiff_t n, double origin, double offset, double scale) {
    const std::ptrdiff_t whole = n - n % batch::size;
    for (std::ptrdiff_t i = 0; i < whole; i += batch::size)
        ((batch::load_unaligned(x + i) - origin - offset) * scale).store_unaligned(x + i);
    for (std::ptrdiff_t i = whole; i < n; ++i) x[i] = (x[i] - origin - offset) * scale;
}

// The `vector`-th lanes of every row of a [row][rollout] buffer, indexed by row.
struct rows {
    double* first;
    std::ptrdiff_t stride;
    rows() = default;
    PG_INLINE rows(const double* buffer, std::ptrdiff_t stride, std::ptrdiff_t vector)
        : first(const_cast<double*>(buffer) + vector * LANES), stride(stride) {}
    PG_INLINE lanes& operator[](std::ptrdiff_t row) const {
        return *reinterpret_cast<lanes*>(first + row * stride);
    }
    PG_INLINE rows operator+(std::ptrdiff_t row) const { return {first + row * stride, stride, 0}; }
};

// Networks are trained in single precision, with one float for each of WIDTH samples.
using floats = xsimd::batch<float>;
constexpr int WIDTH = floats::size;

// One half of a and the same half of b, in turns.
template <uint32_t half, uint32_t... i>
PG_INLINE floats interleave(const floats& a, const floats& b, std::integer_sequence<uint32_t, i...>) {
    using order = xsimd::batch_constant<uint32_t, floats::arch_type,
                                        (i % 2 * WIDTH + half * WIDTH / 2 + i / 2)...>;
    return xsimd::shuffle(a, b, order());
}

// Of a square of WIDTH vectors, which lie so many apart. It takes log₂ WIDTH perfect shuffles.
PG_INLINE void transpose(const floats* from, std::ptrdiff_t from_step, floats* to,
                         std::ptrdiff_t to_step) {
    constexpr auto places = std::make_integer_sequence<uint32_t, WIDTH>();
    floats x[WIDTH], y[WIDTH];
    _Pragma("GCC unroll 16") for (int i = 0; i < WIDTH; ++i) x[i] = from[i * from_step];
    _Pragma("GCC unroll 4") for (int done = 1; done < WIDTH; done *= 2) {
        _Pragma("GCC unroll 8") for (int i = 0; i < WIDTH / 2; ++i) {
            y[2 * i] = interleave<0>(x[i], x[i + WIDTH / 2], places);
            y[2 * i + 1] = interleave<1>(x[i], x[i + WIDTH / 2], places);
        }
        _Pragma("GCC unroll 16") for (int i = 0; i < WIDTH; ++i) x[i] = y[i];
    }
    _Pragma("GCC unroll 16") for (int i = 0; i < WIDTH; ++i) to[i * to_step] = x[i];
}
