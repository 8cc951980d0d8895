// The generator up to the point where it prints, for tests that look at a plan or replace part of it.
#ifndef WEFT_JIT_PASSES_H
#define WEFT_JIT_PASSES_H

#include "jit/search/planner.h"

// Both run inside arena_run().
KernelPlan jit_plan(Arena *arena, Request *request, const JitOptions *options);
void jit_verify(const KernelPlan *plan);

#endif
