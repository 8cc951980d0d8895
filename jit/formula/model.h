// The cost model of spreads. It turns a block's demands into cycles for each part of a compute unit, and
// takes the time to be a little more than the largest. Its weights, and those of demands.c, are in
// weights.def.
#ifndef WEFT_JIT_FORMULA_MODEL_H
#define WEFT_JIT_FORMULA_MODEL_H

#include "jit/formula/demands.h"

typedef enum {
    LIMIT_MEMORY,
    LIMIT_CACHE,
    LIMIT_ACCESSES,
    LIMIT_ISSUE,
    LIMIT_LATENCY,
    LIMIT_DISPATCH,
    LIMIT_COUNT
} Limit;

typedef struct {
    double score;               // lower is better
    double shares[SIZES_COUNT]; // of the speed of a plain copy of the same bytes
    double cycles[LIMIT_COUNT]; // for each block
    double risk;                // the share of time that is added for what the compiler may do
    double blocks, instructions;
    int registers; // in a thread
    int resident;  // blocks on a compute unit
} Verdict;

// See demands_of() for `chooses_staging`.
Verdict model_weigh(const Model *model, Spread *spread, bool chooses_staging);

// The blocks that the compiler should leave registers for, without having to spill.
int model_least_resident(const Verdict *verdict, int threads);

const char *limit_name(Limit limit);
Limit verdict_limit(const Verdict *verdict);

#endif
