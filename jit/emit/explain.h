// The generator's work, for people. Both run inside arena_run().
#ifndef WEFT_JIT_EMIT_EXPLAIN_H
#define WEFT_JIT_EMIT_EXPLAIN_H

#include "jit/search/planner.h"

// explain.c: shapes, index expressions, and the plan with its reasons.
const char *explain_plan(const KernelPlan *plan);

// index_function.c: each view as a function that users' own kernels can call.
const char *index_functions(Arena *arena, Request *request);

#endif
