// Plans moves together where they share rows (jit/nest/strips.h) or can share code (jit/nest/family.h). The
// texts of a kernel's shuffles come before those of its other moves.
#ifndef WEFT_JIT_SEARCH_TOGETHER_H
#define WEFT_JIT_SEARCH_TOGETHER_H

#include "jit/search/planner.h"

// Like plan_kernel(), after taking the shuffles out of `nests` and forming families of the rest.
KernelPlan plan_together(ExprPool *pool, Request *request, Nest **nests, int count,
                         const JitOptions *options);

// Like plan_alternatives().
const char **plan_together_alternatives(const KernelPlan *best, int most, int *count);

#endif
