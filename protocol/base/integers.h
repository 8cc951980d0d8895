// The integer arithmetic that all parts share.
#ifndef WEFT_PROTOCOL_BASE_INTEGERS_H
#define WEFT_PROTOCOL_BASE_INTEGERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline int64_t min64(int64_t a, int64_t b) {
    return a < b ? a : b;
}
static inline int64_t max64(int64_t a, int64_t b) {
    return a > b ? a : b;
}
static inline int64_t abs64(int64_t a) {
    return a == INT64_MIN ? INT64_MAX : max64(a, -a);
}
static inline int64_t saturate(__int128 a) {
    return a > INT64_MAX ? INT64_MAX : a < -INT64_MAX ? -INT64_MAX : (int64_t)a;
}
static inline int64_t saturating_product(int64_t a, int64_t b) {
    return saturate((__int128)a * b);
}

// Unlike fmin and fmax, these are one instruction.
static inline double smaller(double a, double b) {
    return a < b ? a : b;
}
static inline double larger(double a, double b) {
    return a > b ? a : b;
}

// These treat a divisor below 1 as 1.
static inline int64_t floor_div(int64_t a, int64_t b) {
    return b <= 1 ? a : a / b - (a % b < 0);
}
static inline int64_t floor_mod(int64_t a, int64_t b) {
    return b <= 1 ? 0 : a % b + (a % b < 0 ? b : 0);
}
static inline int64_t ceil_div(int64_t a, int64_t b) {
    return floor_div(a, b) + (floor_mod(a, b) != 0);
}
static inline int64_t round_up(int64_t a, int64_t b) {
    return ceil_div(a, b) * b;
}
static inline size_t round_up_size(size_t a, size_t b) {
    return (a + b - 1) / b * b;
}

static inline int64_t gcd(int64_t a, int64_t b) {
    for (a = abs64(a), b = abs64(b); b;) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}
static inline bool is_power_of_two(int64_t a) {
    return a > 0 && (a & (a - 1)) == 0;
}
// The smallest 2^k - 1 that is at least a.
static inline int64_t covering_mask(int64_t a) {
    return a <= 0 ? 0 : (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)a));
}
static inline uint64_t bit(int index) {
    return (uint64_t)1 << (index & 63);
}

#endif
