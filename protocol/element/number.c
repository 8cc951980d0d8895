#include "protocol/element/number.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are the low bytes of a word");

static uint64_t all_bits(Dtype dtype) {
    return DTYPES[dtype].bits >= 64 ? UINT64_MAX : (UINT64_C(1) << DTYPES[dtype].bits) - 1;
}

static uint64_t sign_bit(Dtype dtype) {
    return all_bits(dtype) / 2 + 1;
}

static uint32_t float_bits(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

// The nearest power of two, with ties upward.
static uint64_t encode_exponent(float number, const NarrowFloat *format) {
    int exponent;
    double least = ldexp(1, -format->bias), most = ldexp(1, (int)format->largest - format->bias);
    double fraction = frexp(fmin(fmax(fabsf(number), least), most), &exponent);
    int code = exponent - 1 + format->bias + (fraction >= 0.75);
    return (uint64_t)code;
}

static uint64_t encode_narrow(float number, Dtype dtype) {
    const NarrowFloat *format = &DTYPES[dtype].narrow;
    if (isnan(number))
        return format->nan;
    if (format->mantissa_bits == 0)
        return encode_exponent(number, format);
    uint32_t magnitude = float_bits(number) & 0x7FFFFFFF, field = magnitude >> 23;
    uint32_t significand = (magnitude & 0x7FFFFF) | (field ? 1U << 23 : 0);
    int exponent = (int)(field ? field : 1) - 127 + format->bias;
    int dropped = 23 - format->mantissa_bits + (exponent < 1 ? 1 - exponent : 0);
    uint32_t code = 0;
    if (dropped < 26) {
        // Rounding may carry out of the mantissa, which rightly raises the exponent.
        code = (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
        code += exponent < 1 ? 0 : (uint32_t)(exponent - 1) << format->mantissa_bits;
    }
    bool saturates = DTYPES[dtype].size == 1;
    if (code > format->largest)
        code = format->largest + !saturates;
    bool negative = signbit(number) && (code != 0 || format->nan != sign_bit(dtype));
    return code | (negative ? sign_bit(dtype) : 0);
}

static double decode_narrow(uint64_t bits, Dtype dtype) {
    const NarrowFloat *format = &DTYPES[dtype].narrow;
    uint32_t code = (uint32_t)(bits & (sign_bit(dtype) - 1)), one = 1U << format->mantissa_bits;
    if (format->mantissa_bits == 0)
        return bits == format->nan ? NAN : ldexp(1, (int)bits - format->bias);
    if ((bits == format->nan && bits != format->largest) || code > format->largest + format->has_infinity)
        return NAN;
    int field = (int)(code >> format->mantissa_bits);
    double magnitude = code > format->largest
                           ? INFINITY
                           : ldexp((code & (one - 1)) | (field ? one : 0),
                                   (field ? field : 1) - format->bias - format->mantissa_bits);
    return bits & sign_bit(dtype) ? -magnitude : magnitude;
}

// The doubles in [*least, *beyond) truncate to values of the integer type.
static void float_range(Dtype dtype, double *least, double *beyond) {
    double half = (double)sign_bit(dtype);
    bool is_signed = DTYPES[dtype].kind == KIND_SIGNED;
    *least = is_signed ? -half : 0;
    *beyond = is_signed ? half : 2 * half;
}

static uint64_t saturate(double number, Dtype dtype) {
    double least, beyond;
    float_range(dtype, &least, &beyond);
    if (isnan(number))
        return 0;
    if (number >= beyond)
        return least < 0 ? sign_bit(dtype) - 1 : all_bits(dtype);
    number = number < least ? least : number;
    return (number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number) & all_bits(dtype);
}

uint64_t number_encode_float(double number, Dtype dtype) {
    dtype = dtype_real_part(dtype);
    if (dtype == DTYPE_F64) {
        uint64_t bits;
        memcpy(&bits, &number, sizeof bits);
        return bits;
    }
    if (dtype == DTYPE_F32)
        return float_bits((float)number);
    if (DTYPES[dtype].kind == KIND_BOOL)
        return number != 0;
    return dtype_is_integer(dtype) ? saturate(number, dtype) : encode_narrow((float)number, dtype);
}

// An integer goes straight to f32: by way of f64 it would be rounded twice.
static uint64_t encode_integer(uint64_t word, bool is_signed, Dtype dtype) {
    if (dtype_is_integer(dtype))
        return word & all_bits(dtype);
    if (dtype_real_part(dtype) == DTYPE_F64)
        return number_encode_float(is_signed ? (double)(int64_t)word : (double)word, dtype);
    return number_encode_float(is_signed ? (float)(int64_t)word : (float)word, dtype);
}

uint64_t number_encode_int(int64_t number, Dtype dtype) {
    return encode_integer((uint64_t)number, true, dtype);
}

// An integer or a bool, extended to 64 bits.
static uint64_t widen(uint64_t bits, Dtype dtype) {
    if (DTYPES[dtype].kind == KIND_BOOL)
        return bits != 0;
    return DTYPES[dtype].kind == KIND_SIGNED ? (bits ^ sign_bit(dtype)) - sign_bit(dtype) : bits;
}

double number_decode(uint64_t bits, Dtype dtype) {
    dtype = dtype_real_part(dtype);
    bits &= all_bits(dtype);
    if (dtype == DTYPE_F64) {
        double number;
        memcpy(&number, &bits, sizeof number);
        return number;
    }
    if (dtype == DTYPE_F32) {
        float number;
        memcpy(&number, &bits, sizeof number);
        return number;
    }
    if (DTYPES[dtype].kind == KIND_FLOAT)
        return decode_narrow(bits, dtype);
    return dtype == DTYPE_U64 ? (double)bits : (double)(int64_t)widen(bits, dtype);
}

bool number_float_fits(double number, Dtype dtype) {
    double least, beyond;
    float_range(dtype, &least, &beyond);
    return !dtype_is_integer(dtype) || (number >= least && number < beyond && number == trunc(number));
}

void number_int_range(Dtype dtype, int64_t *least, int64_t *greatest) {
    bool is_signed = DTYPES[dtype].kind == KIND_SIGNED;
    *greatest = (int64_t)(is_signed || dtype == DTYPE_U64 ? sign_bit(dtype) - 1 : all_bits(dtype));
    *least = is_signed ? -*greatest - 1 : 0;
}

bool number_is_whole(double number) {
    return fabs(number) < 0x1p53 && number == trunc(number);
}

uint64_t number_cast(uint64_t bits, Dtype from, Dtype to, bool nearest) {
    if (DTYPES[from].kind != KIND_FLOAT)
        return encode_integer(widen(bits, from), DTYPES[from].kind == KIND_SIGNED, to);
    double number = number_decode(bits, from);
    return number_encode_float(nearest && dtype_is_integer(to) ? rint(number) : number, to);
}

Bits element_get(const void *buffer, int64_t index, Dtype dtype) {
    const unsigned char *bytes = buffer;
    int width = DTYPES[dtype].bits;
    if (dtype_is_packed(dtype))
        return bytes[index / (8 / width)] >> index % (8 / width) * width & all_bits(dtype);
    Bits bits = 0;
    memcpy(&bits, bytes + index * DTYPES[dtype].size, (size_t)DTYPES[dtype].size);
    return bits;
}

void element_put(void *buffer, int64_t index, Dtype dtype, Bits bits) {
    unsigned char *bytes = buffer;
    int width = DTYPES[dtype].bits;
    if (!dtype_is_packed(dtype)) {
        memcpy(bytes + index * DTYPES[dtype].size, &bits, (size_t)DTYPES[dtype].size);
        return;
    }
    unsigned char *byte = bytes + index / (8 / width);
    int64_t shift = index % (8 / width) * width;
    *byte = (unsigned char)((*byte & ~(all_bits(dtype) << shift)) | (bits & all_bits(dtype)) << shift);
}
