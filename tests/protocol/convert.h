// What a copy does to one element, from the host conversions of protocol/element that these suites test.
#ifndef WEFT_TESTS_PROTOCOL_CONVERT_H
#define WEFT_TESTS_PROTOCOL_CONVERT_H

#include "protocol/request/request.h"

// Converts one element as a copy does. `scale` is an element of move->scale_dtype (for SCALE_NUMBER, the
// address of the result for move->scale_bits), or NULL where there is none or its view is invalid.
void move_convert(const Move *move, const void *source, const void *scale, void *destination);

#endif
