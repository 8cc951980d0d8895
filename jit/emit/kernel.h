// Planned routes become one kernel's HIP source and its launch description.
#ifndef WEFT_JIT_EMIT_KERNEL_H
#define WEFT_JIT_EMIT_KERNEL_H

#include "jit/emit/result.h"
#include "jit/search/planner.h"

JitKernel emit_kernel(const KernelPlan *plan);

#endif
