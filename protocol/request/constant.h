// A request's `value`, `pad_value` and `scale`: numbers that become an element of some type.
#ifndef WEFT_PROTOCOL_REQUEST_CONSTANT_H
#define WEFT_PROTOCOL_REQUEST_CONSTANT_H

#include "protocol/request/field.h"

// A number, "inf", "-inf", "nan", a variable or a derived number, as the bits of an element. It is echoed,
// unless it is a zero that is the default.
Value constant_read(const Field *field, Dtype dtype, bool zero_is_default);

#endif
