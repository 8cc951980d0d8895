// The floating-point arithmetic that C does not have. Formats narrower than `float` travel as doubles.
#ifndef WEFT_TESTS_SIMULATOR_DEVICE_FLOATS_H
#define WEFT_TESTS_SIMULATOR_DEVICE_FLOATS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int exponent_bits, mantissa_bits, bias;
    enum {
        IEEE,          // with infinities and NaNs
        ONE_NAN,       // only the largest code of each sign is not finite, and it is NaN
        UNSIGNED_ZERO, // the only NaN is where -0 would be
        ALL_FINITE,    // and too large a number becomes the largest
    } kind;
} Format;

extern const Format F64, F32, F16, BF16, FP4;

// gfx942 has AMD's own 8-bit floats, and gfx950 the OCP's.
const Format *fp8(void);
const Format *bf8(void);

double widen(const Format *format, uint64_t bits);
uint64_t narrow(const Format *format, double x); // to nearest, and to infinity or NaN if too large

// v_max and v_min, which prefer a number to a quiet NaN, and the IEEE 754-2019 ones, which prefer the NaN.
uint64_t max_number(const Format *format, uint64_t a, uint64_t b);
uint64_t min_number(const Format *format, uint64_t a, uint64_t b);
uint64_t maximum(const Format *format, uint64_t a, uint64_t b);
uint64_t minimum(const Format *format, uint64_t a, uint64_t b);
uint64_t median(const Format *format, uint64_t a, uint64_t b, uint64_t c);

// The number of the bit that v_cmp_class tests.
int class_of(const Format *format, uint64_t bits);

// The three instructions around the Newton steps of a division.
double divide_scale(const Format *format, double x, double divisor, double dividend, bool *is_scaled);
uint64_t divide_fma(const Format *format, double a, double b, double c, bool is_scaled);
double divide_fixup(const Format *format, double quotient, double divisor, double dividend);

#endif
