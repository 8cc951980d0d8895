// What a benchmark's buffers hold. Data is a short random block, repeated: it is cheap to make and to upload,
// and the host knows every element without a copy of the buffer. The block's length is a prime that no
// plausible mistake in an index is a multiple of.
#ifndef WEFT_CLIENT_CLI_MEASURE_CONTENTS_H
#define WEFT_CLIENT_CLI_MEASURE_CONTENTS_H

#include "protocol/request/request.h"

typedef struct {
    char *block;    // NULL for a buffer that is only written; a table's block is the whole table
    int64_t period; // elements in the block
    bool converted; // it is written by a conversion, so that any NaN is as good as another
} Contents;

// Runs inside arena_run().
Contents contents_make(Arena *arena, const Request *request, const int64_t *results, int buffer);

// The next of a sequence of well-mixed numbers.
uint64_t contents_random(uint64_t *state);

#endif
