// Makes a function and a row of a table from each line of operations.def.
#include "tests/simulator/device/floats.h"
#include "tests/simulator/device/machine.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef uint64_t u64;
typedef uint32_t u32;
typedef uint16_t u16;
typedef int64_t i64;
typedef int32_t i32;
typedef int16_t i16;

typedef union {
    u64 bits;
    float f32;
    double f64;
} Pun;

static u64 float_bits(float x) {
    return (u32)(Pun){.f32 = x}.bits;
}

static u64 double_bits(double x) {
    return (Pun){.f64 = x}.bits;
}

static u64 integer_bits(u64 x) {
    return x;
}

static i64 least(i64 x, i64 y) {
    return x < y ? x : y;
}

static i64 most(i64 x, i64 y) {
    return x > y ? x : y;
}

static i64 middle(i64 x, i64 y, i64 z) {
    return most(least(x, y), least(most(x, y), z));
}

// Towards zero, to the nearest end of the range outside it, and 0 for NaN.
static i64 whole(double x, double low, double high) {
    return isnan(x) ? 0 : (i64)fmin(fmax(x, low), high);
}

static u64 pair(u64 low, u64 high, int bits) {
    return (low & low_bits(bits)) | (high & low_bits(bits)) << bits;
}

// These two also say in the flag whether the exact result fits.
static u64 carry(Inputs *x, i64 exact) {
    x->flag = exact != (u32)exact;
    return (u64)exact;
}

static u64 overflow(Inputs *x, i64 exact) {
    x->flag = exact != (i32)exact;
    return (u64)exact;
}

static u64 extract(u64 bits, u32 offset, u32 width, bool is_signed) {
    return width && is_signed ? sign_extend(bits >> offset, (int)least(width, 64 - offset))
                              : bits >> offset & low_bits((int)width);
}

static u32 reverse(u32 bits) {
    u32 reversed = 0;
    for (int i = 0; i < 32; i++)
        reversed |= (bits >> i & 1) << (31 - i);
    return reversed;
}

static u32 permute(u64 bytes, u32 selectors) {
    u32 result = 0;
    for (int i = 0; i < 32; i += 8) {
        u32 which = selectors >> i & 0xff;
        bool is_full = which < 12 ? bytes >> (16 * (which & 3) + 15) & 1 : which > 12;
        result |= (u32)(which < 8 ? bytes >> 8 * which & 0xff : 0xff * is_full) << i;
    }
    return result;
}

static u64 truth_table(const Inputs *x) {
    u64 result = 0;
    for (int row = 0; row < 8; row++)
        if (x->detail >> row & 1)
            result |= (row & 4 ? x->a : ~x->a) & (row & 2 ? x->b : ~x->b) & (row & 1 ? x->c : ~x->c);
    return result;
}

static float mixed(const Inputs *x, int i) {
    u64 bits = i == 0 ? x->a : i == 1 ? x->b : x->c;
    float value = (float)widen(x->detail >> i & 1 ? &F16 : &F32, bits);
    value = x->detail >> (3 + i) & 1 ? fabsf(value) : value;
    return x->detail >> (6 + i) & 1 ? -value : value;
}

// The approximate instructions have no subnormals. Here they are otherwise exact, where the chip's may be one
// unit in the last place off.
static float flush(double x) {
    return fabs(x) < FLT_MIN ? copysignf(0, (float)x) : (float)x;
}

static double fraction(double x, double below_one) {
    return isfinite(x) ? fmin(x - floor(x), below_one) : NAN;
}

static int frexp_exponent(double x) {
    return isfinite(x) && x != 0 ? ilogb(x) + 1 : 0;
}

static double unit_range(double x) {
    return x > 0 ? fmin(x, 1) : 0;
}

// Only a scale's exponent counts.
static double power_of(u64 scale) {
    int exponent = (int)(scale >> 23 & 0xff);
    return exponent == 0xff ? NAN : ldexp(1, exponent - 127);
}

static u64 narrow_pair(const Format *format, double low, double high) {
    return pair(narrow(format, low), narrow(format, high), 1 + format->exponent_bits + format->mantissa_bits);
}

static u64 widen_pair(const Format *format, u64 bits, double scale) {
    u64 high = bits >> (1 + format->exponent_bits + format->mantissa_bits);
    return narrow_pair(&F32, widen(format, bits) * scale, widen(format, high) * scale);
}

static u64 add_pairs(const Format *format, u64 x, u64 y) {
    return narrow_pair(format, widen(format, x) + widen(format, y),
                       widen(format, x >> 16) + widen(format, y >> 16));
}

// Each source under the names that operations.def lists. The compiler drops those that a line leaves unused.
#define SOURCE(name, NAME)                                            \
    __attribute__((unused)) const u64 NAME = x->name;                 \
    __attribute__((unused)) const u32 name = (u32)(NAME);             \
    __attribute__((unused)) const i64 i##name = (i32)(NAME);          \
    __attribute__((unused)) const float f##name = (Pun){x->name}.f32; \
    __attribute__((unused)) const double d##name = (Pun){x->name}.f64
#define ha widen(&F16, a)
#define hb widen(&F16, b)
#define hc widen(&F16, c)
#define BITS(result) \
    _Generic((result), float : float_bits, double : double_bits, default : integer_bits)(result)

#define OP(name, traits, result) \
    static u64 name(Inputs *x) { \
        SOURCE(a, A);            \
        SOURCE(b, B);            \
        SOURCE(c, C);            \
        SOURCE(d, D);            \
        return BITS(result);     \
    }
#include "tests/simulator/device/operations.def"
#undef OP

static const Operation OPERATIONS[] = {
#define OP(name, traits, result) {#name, traits, name},
#include "tests/simulator/device/operations.def"
};

// A name that has no type, such as s_and, serves _b32 and _b64 alike.
const Operation *operation_named(const char *name) {
    for (const Operation *op = OPERATIONS; op < OPERATIONS + sizeof OPERATIONS / sizeof *OPERATIONS; op++) {
        const char *rest = name;
        if (take_prefix(&rest, op->name) &&
            (!*rest || strcmp(rest, "_b32") == 0 || strcmp(rest, "_b64") == 0))
            return op;
    }
    return NULL;
}

// ---- Comparisons: `detail` has a bit for each relation that makes one true ----

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static u64 compare(Inputs *x) {
    const Instruction *in = machine.instruction;
    int bits = in->type_bits;
    long double values[2];
    for (int i = 0; i < 2; i++) {
        u64 source = (i ? x->b : x->a) & low_bits(bits);
        if (in->type_kind == 'f')
            values[i] = bits == 64 ? (Pun){source}.f64 : bits == 32 ? (Pun){source}.f32 : widen(&F16, source);
        else
            values[i] =
                in->type_kind == 'i' ? (long double)(i64)sign_extend(source, bits) : (long double)source;
    }
    int relation =
        (values[0] < values[1]) * LESS | (values[0] == values[1]) * EQUAL | (values[0] > values[1]) * GREATER;
    return x->flag = x->detail & (relation ? relation : UNORDERED);
}

bool comparison_prepare(Instruction *in, const char *predicate) {
    static const Operation COMPARISON = {"compare", COMPARES, compare};
    static const char *const PREDICATES[] = {"f_", "lt_",  "eq_",  "le_",  "gt_",  "lg_",  "ge_",  "o_",
                                             "u_", "nge_", "nlg_", "ngt_", "nle_", "neq_", "nlt_", "tru_"};
    for (int i = 0; i < 16 && !in->operation; i++)
        if (take_prefix(&predicate, PREDICATES[i]) ||
            (i == (LESS | GREATER) && take_prefix(&predicate, "ne_")))
            in->operation = &COMPARISON, in->detail = i;
    return in->operation;
}

// A bit of the result is unset if flipping the sources' unset bits changes it.
Value operation_apply(const Instruction *in, const Value sources[4], int lane, bool *flag) {
    Inputs x = {sources[0].bits, sources[1].bits, sources[2].bits, sources[3].bits, *flag, lane, in->detail};
    Inputs flipped = x;
    Value result = {in->operation->compute(&x), 0};
    *flag = x.flag;
    if (sources[0].unset | sources[1].unset | sources[2].unset | sources[3].unset) {
        flipped.a ^= sources[0].unset, flipped.b ^= sources[1].unset;
        flipped.c ^= sources[2].unset, flipped.d ^= sources[3].unset;
        result.unset = result.bits ^ in->operation->compute(&flipped);
    }
    return result;
}
