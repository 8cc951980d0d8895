// The instructions of a program, and what each yields.
#ifndef WEFT_PROTOCOL_PROGRAM_INSTR_H
#define WEFT_PROTOCOL_PROGRAM_INSTR_H

#include "protocol/element/number.h"

#include <stdint.h>

typedef enum {
    INSTR_CONST, // `number`
    INSTR_VAR,   // the variable at index `number`; for a float variable, the bits of its double
    INSTR_ADD,
    INSTR_SUB,
    INSTR_MUL,
    INSTR_DIV, // floor(a / max(b, 1))
    INSTR_MOD, // a - div(a, b) * max(b, 1), never negative
    INSTR_MIN,
    INSTR_MAX,
    INSTR_XOR,
    INSTR_EQ, // these three give 0 or 1; MIN and MAX are their "and" and "or"
    INSTR_LT,
    INSTR_LE,
    // With d = max(a, 1), n / d is (mulhi(n, magic) + n) >> shift in 32 bits for n < 2^31 and d <= 2^31,
    // and in 64 bits for n < 2^63. They ignore b.
    INSTR_SHIFT,   // ceil(log2(d))
    INSTR_MAGIC32, // floor(2^32 * (2^shift - d) / d) + 1
    INSTR_MAGIC64, // the same with 2^64, as two's complement bits
    // A variable as an element of the Dtype whose number is the Value b.
    INSTR_ENCODE_INT,   // the bits of the integer a, converted
    INSTR_ENCODE_FLOAT, // the bits of the double with bits a, converted
    INSTR_FLOAT_FITS,   // whether that double is exactly a value of the integer type

    // Modulo 2^64, for the terms of a sum that fits although they may not.
    INSTR_WRAP_ADD,
    INSTR_WRAP_MUL,
} InstrOp;

static inline int64_t instr_saturated(bool overflowed, bool negative, int64_t result) {
    if (overflowed)
        return negative ? -INT64_MAX : INT64_MAX;
    return result == INT64_MIN ? -INT64_MAX : result;
}

static inline int64_t instr_floor_divide(int64_t a, int64_t divisor) {
    if ((divisor & (divisor - 1)) == 0)
        return a >> __builtin_ctzll((uint64_t)divisor);
    if ((uint64_t)(a | divisor) <= UINT32_MAX) // several times faster on many CPUs
        return (uint32_t)a / (uint32_t)divisor;
    return a / divisor - (a % divisor < 0);
}

static inline int instr_ceil_log2(int64_t divisor) {
    return divisor <= 1 ? 0 : 64 - __builtin_clzll((uint64_t)divisor - 1);
}

static inline int64_t instr_magic(int64_t divisor, int bits) {
    uint64_t d = divisor < 1 ? 1 : (uint64_t)divisor, excess = (UINT64_C(1) << instr_ceil_log2(divisor)) - d;
    if (bits == 32 && excess <= UINT32_MAX)
        return (int64_t)((excess << 32) / d + 1);
    return (int64_t)((uint64_t)(((unsigned __int128)excess << bits) / d) + 1);
}

static inline int64_t instr_encode(InstrOp op, int64_t a, int64_t dtype) {
    if (dtype < 0 || dtype >= DTYPE_COUNT)
        return 0;
    if (op == INSTR_ENCODE_INT)
        return (int64_t)number_encode_int(a, (Dtype)dtype);
    double real = number_decode((uint64_t)a, DTYPE_F64);
    return op == INSTR_FLOAT_FITS ? number_float_fits(real, (Dtype)dtype)
                                  : (int64_t)number_encode_float(real, (Dtype)dtype);
}

// What one instruction other than INSTR_CONST and INSTR_VAR yields. It is inline because every launch runs
// it.
static inline __attribute__((always_inline)) int64_t program_evaluate(InstrOp op, int64_t a, int64_t b) {
    int64_t result;
    bool overflowed;
    switch (op) {
    case INSTR_ADD:
        overflowed = __builtin_add_overflow(a, b, &result);
        return instr_saturated(overflowed, a < 0, result);
    case INSTR_SUB:
        overflowed = __builtin_sub_overflow(a, b, &result);
        return instr_saturated(overflowed, a < 0, result);
    case INSTR_MUL:
        overflowed = __builtin_mul_overflow(a, b, &result);
        return instr_saturated(overflowed, (a < 0) != (b < 0), result);
    case INSTR_WRAP_ADD: return (int64_t)((uint64_t)a + (uint64_t)b);
    case INSTR_WRAP_MUL: return (int64_t)((uint64_t)a * (uint64_t)b);
    case INSTR_DIV: return b <= 1 ? a : instr_floor_divide(a, b);
    case INSTR_MOD:
        return b <= 1 ? 0 : (int64_t)((uint64_t)a - (uint64_t)instr_floor_divide(a, b) * (uint64_t)b);
    case INSTR_MIN: return a < b ? a : b;
    case INSTR_MAX: return a > b ? a : b;
    case INSTR_XOR: return a ^ b;
    case INSTR_EQ: return a == b;
    case INSTR_LT: return a < b;
    case INSTR_LE: return a <= b;
    case INSTR_SHIFT: return instr_ceil_log2(a);
    case INSTR_MAGIC32: return instr_magic(a, 32);
    case INSTR_MAGIC64: return instr_magic(a, 64);
    default: return instr_encode(op, a, b);
    }
}

#endif
