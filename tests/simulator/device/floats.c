#include "tests/simulator/device/floats.h"

#include "tests/simulator/device/machine.h"

#include <math.h>
#include <string.h>

const Format F64 = {11, 52, 1023, IEEE}, F32 = {8, 23, 127, IEEE}, F16 = {5, 10, 15, IEEE},
             BF16 = {8, 7, 127, IEEE}, FP4 = {2, 1, 1, ALL_FINITE};

const Format *fp8(void) {
    static const Format FORMATS[] = {{4, 3, 8, UNSIGNED_ZERO}, {4, 3, 7, ONE_NAN}};
    return &FORMATS[machine.is_cdna4];
}

const Format *bf8(void) {
    static const Format FORMATS[] = {{5, 2, 16, UNSIGNED_ZERO}, {5, 2, 15, IEEE}};
    return &FORMATS[machine.is_cdna4];
}

static uint64_t sign_bit(const Format *format) {
    return UINT64_C(1) << (format->exponent_bits + format->mantissa_bits);
}

static uint64_t quiet_bit(const Format *format) {
    return UINT64_C(1) << (format->mantissa_bits - 1);
}

static uint64_t largest_code(const Format *format) {
    uint64_t all = sign_bit(format) - 1;
    return format->kind == IEEE ? all - 2 * quiet_bit(format) : all - (format->kind == ONE_NAN);
}

static uint64_t nan_code(const Format *format) {
    if (format->kind == IEEE)
        return largest_code(format) + 1 + quiet_bit(format);
    return largest_code(format) + (format->kind != ALL_FINITE);
}

double widen(const Format *format, uint64_t bits) {
    uint64_t code = bits & (sign_bit(format) - 1), unit = 2 * quiet_bit(format);
    int exponent = (int)(code / unit);
    double size = ldexp((double)(code % unit + (exponent ? unit : 0)),
                        (exponent ? exponent : 1) - format->bias - format->mantissa_bits);
    if (code > largest_code(format))
        size = format->kind == IEEE && code % unit == 0 ? INFINITY : NAN;
    if (!(bits & sign_bit(format)))
        return size;
    return format->kind == UNSIGNED_ZERO && code == 0 ? NAN : -size;
}

// As in the format's bits, so 0 for a subnormal.
static int exponent_of(const Format *format, double x) {
    if (!isfinite(x))
        return (int)low_bits(format->exponent_bits);
    return x == 0 || ilogb(x) + format->bias < 0 ? 0 : ilogb(x) + format->bias;
}

uint64_t narrow(const Format *format, double x) {
    uint64_t sign = signbit(x) ? sign_bit(format) : 0, code = UINT64_MAX;
    if (isfinite(x)) {
        int steps = exponent_of(format, x) > 1 ? exponent_of(format, x) - 1 : 0;
        code = (uint64_t)rint(ldexp(fabs(x), format->mantissa_bits + format->bias - 1 - steps)) +
               ((uint64_t)steps << format->mantissa_bits);
    }
    if (code > largest_code(format))
        code = format->kind == IEEE && !isnan(x) ? largest_code(format) + 1 : nan_code(format);
    return format->kind == UNSIGNED_ZERO && code == 0 ? 0 : code | sign;
}

uint64_t half_bits(double x) {
    return narrow(&F16, x);
}

int class_of(const Format *format, uint64_t bits) {
    uint64_t code = bits & (sign_bit(format) - 1), infinity = largest_code(format) + 1;
    if (code > infinity)
        return (code & quiet_bit(format)) != 0;
    int size = (code > 0) + (code >= 2 * quiet_bit(format)) + (code == infinity);
    return bits & sign_bit(format) ? 5 - size : 6 + size;
}

static bool is_nan(const Format *format, uint64_t bits) {
    return class_of(format, bits) < 2;
}

// Orders numbers as integers, with -0 below +0.
static int64_t rank(const Format *format, uint64_t bits) {
    int64_t code = (int64_t)(bits & (sign_bit(format) - 1));
    return bits & sign_bit(format) ? ~code : code;
}

static uint64_t choose(const Format *format, uint64_t a, uint64_t b, bool larger, bool keeps_nan) {
    int last_kept_class = keeps_nan ? 1 : 0; // a signalling NaN is always kept
    uint64_t chosen = (rank(format, a) > rank(format, b)) == larger ? a : b;
    if (class_of(format, a) <= last_kept_class || class_of(format, b) <= last_kept_class)
        chosen = (class_of(format, a) <= last_kept_class ? a : b) | quiet_bit(format);
    else if (is_nan(format, a) || is_nan(format, b))
        chosen = is_nan(format, a) ? b : a;
    return chosen & (2 * sign_bit(format) - 1);
}

uint64_t max_number(const Format *format, uint64_t a, uint64_t b) {
    return choose(format, a, b, true, false);
}

uint64_t min_number(const Format *format, uint64_t a, uint64_t b) {
    return choose(format, a, b, false, false);
}

uint64_t maximum(const Format *format, uint64_t a, uint64_t b) {
    return choose(format, a, b, true, true);
}

uint64_t minimum(const Format *format, uint64_t a, uint64_t b) {
    return choose(format, a, b, false, true);
}

uint64_t median(const Format *format, uint64_t a, uint64_t b, uint64_t c) {
    uint64_t least = min_number(format, a, b);
    if (is_nan(format, a) || is_nan(format, b) || is_nan(format, c))
        return min_number(format, least, c);
    return max_number(format, least, min_number(format, max_number(format, a, b), c));
}

static int scale_step(const Format *format) {
    return format == &F32 ? 64 : 128;
}

static bool is_subnormal(const Format *format, long double x) {
    return x != 0 && fabsl(x) < ldexpl(1, 1 - format->bias);
}

// Where both the reciprocal and the quotient are subnormal, the manual's pseudocode scales the divisor up.
// That would overflow, and the quotient is scaled down afterwards, so here the divisor goes down.
double divide_scale(const Format *format, double x, double divisor, double dividend, bool *is_scaled) {
    int step = scale_step(format), of_divisor = 0, of_dividend = 0;
    bool has_tiny_quotient = is_subnormal(format, (long double)dividend / divisor);
    if (exponent_of(format, dividend) - exponent_of(format, divisor) >= (format == &F32 ? 96 : 768))
        of_divisor = step;
    else if (is_subnormal(format, 1 / (long double)divisor))
        of_divisor = -step, of_dividend = has_tiny_quotient ? 0 : -step;
    else if (has_tiny_quotient && !is_subnormal(format, divisor))
        of_dividend = step;
    else if (is_subnormal(format, divisor) || exponent_of(format, dividend) <= (format == &F32 ? 23 : 53))
        of_divisor = of_dividend = step;
    *is_scaled = dividend != 0 && divisor != 0 && of_divisor != of_dividend;
    return dividend == 0 || divisor == 0 ? NAN : ldexp(x, x == divisor ? of_divisor : of_dividend);
}

// It rounds once, after it has undone the scaling.
uint64_t divide_fma(const Format *format, double a, double b, double c, bool is_scaled) {
    int step = exponent_of(format, c) > format->bias ? scale_step(format) : -scale_step(format);
    double scale = ldexp(1, is_scaled ? step : 0);
    __float128 wide = ((__float128)a * b + c) * scale; // too narrow only for a double of full precision
    if (format == &F32)
        return narrow(format, (float)wide);
    return narrow(format, isnormal((double)wide) ? fma(a, b, c) * scale : (double)wide);
}

double divide_fixup(const Format *format, double quotient, double divisor, double dividend) {
    double plain = dividend / divisor;
    if (!isfinite(dividend) || !isfinite(divisor) || dividend == 0 || divisor == 0)
        return plain;
    if (exponent_of(format, dividend) - exponent_of(format, divisor) < -format->bias - format->mantissa_bits)
        return copysign(0, plain);
    return copysign(isfinite(quotient) ? quotient : INFINITY, plain);
}
