// The generator up to the point where it prints, for tests that look at a plan or replace part of it.
#ifndef WEFT_JIT_PASSES_H
#define WEFT_JIT_PASSES_H

#include "jit/formula/formula.h"
#include "jit/search/planner.h"

// These run inside arena_run().
KernelPlan jit_plan(Arena *arena, Request *request, const JitOptions *options);
void jit_verify(const KernelPlan *plan);
FormulaPlan jit_plan_sweeps(Arena *arena, Request *request, const JitOptions *options);

#endif
