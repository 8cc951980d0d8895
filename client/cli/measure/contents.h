// What a benchmark's buffers hold. Data is a short random block, repeated: it is cheap to make and to upload,
// and the host knows every element without a copy of the buffer. The block's length is a prime that no
// plausible mistake in an index is a multiple of.
#ifndef WEFT_CLIENT_CLI_MEASURE_CONTENTS_H
#define WEFT_CLIENT_CLI_MEASURE_CONTENTS_H

#include "protocol/element/number.h"
#include "protocol/request/request.h"

// How far two right results may differ; a buffer with several stores gets the last.
typedef enum {
    LEEWAY_NONE,
    LEEWAY_NAN,      // it is computed, so any NaN is as good as another
    LEEWAY_ROUNDING, // it depends on an approximate function or on the order of a sum
    LEEWAY_ATOMICS,  // a formula adds reals to it, and each addition rounds to its type
} Leeway;

typedef struct {
    char *block;  // NULL for a buffer that is only written; a table's block is the whole table
    size_t bytes; // in the block
    Leeway leeway;
} Contents;

// Runs inside arena_run(). `bytes` is the length of the memory that is to be filled.
Contents contents_make(Arena *arena, const Request *request, const int64_t *results, int buffer,
                       size_t bytes);

Leeway contents_leeway(Arena *arena, const Request *request, int buffer);

// The element at `index` of that memory.
Bits contents_element(const Contents *contents, int64_t index, Dtype dtype);

#endif
