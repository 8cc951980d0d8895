// Reading a view, inside arena_run(): where its elements lie, which buffer holds them, and its chain.
#ifndef WEFT_PROTOCOL_REQUEST_VIEW_H
#define WEFT_PROTOCOL_REQUEST_VIEW_H

#include "protocol/request/field.h"

// Of a copy or a fill. A copy's destination takes its defaults from `like`, the source; else that is NULL.
View view_read(Request *request, const Field *field, const View *like);

// A formula's view may also have `parts` and a `pad_value`.
View view_read_for_formula(Request *request, const Field *field, Value *pad_bits);

#endif
