// What the host works out that some elements of a job's output must be. It shares no code with the kernels,
// so it catches what they and the plain kernel get wrong together.
#ifndef WEFT_CLIENT_CLI_MEASURE_SAMPLES_H
#define WEFT_CLIENT_CLI_MEASURE_SAMPLES_H

#include "client/cli/measure/trial.h"
#include "protocol/request/graph.h"

typedef struct {
    int buffer;
    Dtype dtype;
    int64_t element; // of that type
    bool is_exact;
    Bits bits;        // if it is exact
    double low, high; // in any case, the range of its value: NaN if there is nothing to be said
    Combine combine;
} Sample;

typedef struct {
    Sample *items; // in order of buffer and address
    int count;
} Samples;

// Every point of a small job, and a few thousand of each store of a large one. A sum is known only when all
// its terms are, so a large job's additions give none. Runs inside arena_run().
Samples samples_take(Arena *arena, const Trial *trial);

#endif
