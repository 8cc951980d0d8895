// Following one index down a view's chain to memory, on the host.
#ifndef WEFT_PROTOCOL_REQUEST_LOCATE_H
#define WEFT_PROTOCOL_REQUEST_LOCATE_H

#include "protocol/request/request.h"

// The element of `view` at `index`, given the results of program_run() and the gather tables in host memory
// (by buffer; NULL if there are none). False where the view is invalid, or outside its shape.
bool view_locate(const Request *request, const View *view, const int64_t *results, const void *const *tables,
                 const int64_t *index, int64_t *offset);

// The same for any view: `offset` is within `part`, which is 0 if the view has no parts.
bool view_locate_part(const Request *request, const View *view, const int64_t *results,
                      const void *const *tables, const int64_t *index, int64_t *part, int64_t *offset);

#endif
