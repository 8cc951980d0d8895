// What a copy does to one element, on the host.
#ifndef WEFT_PROTOCOL_REQUEST_CONVERT_H
#define WEFT_PROTOCOL_REQUEST_CONVERT_H

#include "protocol/request/request.h"

// Converts one element as a copy does. `scale` is an element of move->scale_dtype (for SCALE_NUMBER, the
// address of the result for move->scale_bits), or NULL where there is none or its view is invalid.
void move_convert(const Move *move, const void *source, const void *scale, void *destination);

#endif
