// Where inner errors become public ones.
#ifndef WEFT_CLIENT_STATUS_H
#define WEFT_CLIENT_STATUS_H

#include "client/weft.h"
#include "protocol/base/error.h"

// How the refusal of overlapping buffers ends. Each caller with a waiver of its own goes on to name it.
#define OVERLAP_WAIVER "the check can be waived"

// Copies `inner` to `error`, which may be NULL, and returns its code.
weft_status status_export(const Error *inner, weft_error *error);

// ERROR_INVALID_ARGUMENT if `pointer` is NULL.
static inline bool status_require(const void *pointer, const char *name, Error *error) {
    if (!pointer)
        fail(error, ERROR_INVALID_ARGUMENT, NULL, "`%s` is NULL", name);
    return pointer;
}

// Always false.
static inline bool status_no_memory(Error *error) {
    fail(error, ERROR_OUT_OF_MEMORY, NULL, "out of memory");
    return false;
}

#endif
