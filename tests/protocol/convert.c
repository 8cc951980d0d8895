#include "tests/protocol/convert.h"

#include "protocol/element/number.h"

#include <string.h>

static uint64_t load(const void *element, Dtype dtype) {
    uint64_t bits = 0;
    if (element)
        memcpy(&bits, element, (size_t)DTYPES[dtype].size);
    return bits;
}

static double load_as(const void *element, Dtype from, Dtype real) {
    return number_decode(number_cast(load(element, from), from, real, false), real);
}

void move_convert(const Move *move, const void *source, const void *scale, void *destination) {
    Dtype from = move->src.dtype, to = move->dst.dtype;
    if (from == to && move->scale_kind == SCALE_NONE) {
        memcpy(destination, source, (size_t)DTYPES[to].size);
        return;
    }
    uint64_t bits = load(source, from);
    if (move->scale_kind != SCALE_NONE) {
        // A product or quotient of two f32, rounded to f64 and then to f32, is the correctly rounded one.
        Dtype real = from == DTYPE_F64 || to == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
        double x = load_as(source, from, real), factor = load_as(scale, move->scale_dtype, real);
        bits = number_encode_float(move->scale_divides ? x / factor : x * factor, real);
        from = real;
    }
    bits = number_cast(bits, from, to, move->round_nearest);
    memcpy(destination, &bits, (size_t)DTYPES[to].size);
}
