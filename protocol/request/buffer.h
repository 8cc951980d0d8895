// A request's buffers, which its views and tables declare by naming them. These run inside arena_run(), give
// an index in Request.buffers, and grow that buffer to hold what is asked of it.
#ifndef WEFT_PROTOCOL_REQUEST_BUFFER_H
#define WEFT_PROTOCOL_REQUEST_BUFFER_H

#include "protocol/request/field.h"

// `field` is the view, which has been read as far as its chain.
int buffer_for_view(Request *request, const Field *field, const char *name, const View *view);

// `field` is the `table_dtype` of a gather, whether or not that is given.
int buffer_for_table(Request *request, const Field *field, const char *name, Dtype dtype, Value length);

#endif
