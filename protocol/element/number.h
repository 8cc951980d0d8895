// Numbers as elements, on the host, bit for bit as a kernel makes them. An element's bits are the low ones of
// a uint64_t, and the rest are zero. A complex type stands for its real part.
#ifndef WEFT_PROTOCOL_ELEMENT_NUMBER_H
#define WEFT_PROTOCOL_ELEMENT_NUMBER_H

#include "protocol/element/dtype.h"

#include <stdint.h>

// To an integer type it truncates and saturates, and NaN gives 0.
uint64_t number_encode_float(double number, Dtype dtype);

// To an integer type it wraps.
uint64_t number_encode_int(int64_t number, Dtype dtype);

// Exact, except for 64-bit integers, which round to nearest.
double number_decode(uint64_t bits, Dtype dtype);

// False only if `dtype` is an integer type that cannot hold the number exactly.
bool number_float_fits(double number, Dtype dtype);

// The least and greatest values of an integer type, as far as int64_t reaches.
void number_int_range(Dtype dtype, int64_t *least, int64_t *greatest);

// Whether a real number stands for an integer beyond doubt: it is whole, and too small to have been rounded.
bool number_is_whole(double number);

// An element as one of another type. `nearest` rounds a float to an integer, which is otherwise truncated.
uint64_t number_cast(uint64_t bits, Dtype from, Dtype to, bool nearest);

// A whole element of any type. A complex one has its real part below its imaginary one.
typedef unsigned __int128 Bits;

// The element at `index` of a buffer in host memory. Putting a packed one keeps the rest of its byte.
Bits element_get(const void *buffer, int64_t index, Dtype dtype);
void element_put(void *buffer, int64_t index, Dtype dtype, Bits bits);

#endif
