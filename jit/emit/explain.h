// The generator's work, for people. It runs inside arena_run().
#ifndef WEFT_JIT_EMIT_EXPLAIN_H
#define WEFT_JIT_EMIT_EXPLAIN_H

#include "jit/search/planner.h"

// Shapes, index expressions, and the plan with its reasons.
const char *explain_plan(const KernelPlan *plan);

#endif
