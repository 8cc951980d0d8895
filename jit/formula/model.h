// The cost model of spreads. It adds up what one block asks of each part of a compute unit, in cycles, and
// takes the time to be a little more than the largest. Its constants were fitted on an H100.
#ifndef WEFT_JIT_FORMULA_MODEL_H
#define WEFT_JIT_FORMULA_MODEL_H

#include "jit/formula/layout.h"

typedef enum { LIMIT_MEMORY, LIMIT_CACHE, LIMIT_ACCESSES, LIMIT_ISSUE, LIMIT_LATENCY, LIMIT_COUNT } Limit;

typedef struct {
    double score;               // lower is better
    double share;               // of the speed of a plain copy of the same bytes, at large sizes
    double cycles[LIMIT_COUNT]; // for each block
    double blocks, instructions;
    int registers, resident; // in a thread; blocks on a compute unit
} Verdict;

// What does not change from one spread of a sweep to another.
typedef struct {
    const Chip *chip;
    const Probe *probe;
    double *bytes[SIZES_COUNT]; // by stream: that it must move
    struct Work *work;
    int work_count, depth, height;
} Model;

Model *model_new(const Probe *probe, const Chip *chip);

// With `chooses_staging` it also sets spread->staged, to the streams that gain by it and fit.
Verdict model_weigh(const Model *model, Spread *spread, bool chooses_staging);

const char *limit_name(Limit limit);
Limit verdict_limit(const Verdict *verdict);

#endif
