// The kernel of a request that was planned as sweeps, and its explanation. These run inside arena_run().
#ifndef WEFT_JIT_EMIT_FORMULA_SWEEPS_H
#define WEFT_JIT_EMIT_FORMULA_SWEEPS_H

#include "jit/emit/kernel.h"
#include "jit/formula/formula.h"

JitKernel emit_sweeps(const FormulaPlan *plan);

// explain.c
const char *explain_sweeps(const FormulaPlan *plan);

#endif
