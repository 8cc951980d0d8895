// A formula that adds 1 to a mark for each element that a use touches. It is the use's own subscripts and
// tests, spelled back from the graph, over a buffer of u32 marks that is laid out as the use's buffer.
#ifndef WEFT_CLIENT_CLI_MEASURE_MARKING_H
#define WEFT_CLIENT_CLI_MEASURE_MARKING_H

#include "client/cli/measure/trial.h"
#include "client/cli/measure/use.h"

// The names of its two buffers beside the job's own. The second holds one u32, which is 1. A job is not
// likely to have such names; if one does, parsing says so.
extern const char MARKS[], ONE[];

// Appends the move to `out`, as JSON. Each part of a buffer takes `pitch` marks. Runs inside arena_run().
void marking_write(Text *out, const Trial *trial, const Use *use, int64_t pitch);

#endif
