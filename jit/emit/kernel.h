// Planned routes become one kernel's HIP source and its launch description.
#ifndef WEFT_JIT_EMIT_KERNEL_H
#define WEFT_JIT_EMIT_KERNEL_H

#include "jit/emit/print.h"
#include "jit/search/planner.h"

// emit.c
JitKernel emit_kernel(const KernelPlan *plan);

// emit_phase.c: the statements of one phase of the route of move number `move`. True if they need edges.hip.
bool emit_phase(Printer *printer, const Route *route, const Phase *phase, int move);

// The unsigned type that carries elements of this size.
const char *emit_element_type(int size);

#endif
