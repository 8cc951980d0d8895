// Plans a request as sweeps. They can carry out any move, and take every request that the schedules of copies
// cannot: one with a formula, a packed type, f8e8m0 or a buffer of records.
#ifndef WEFT_JIT_FORMULA_FORMULA_H
#define WEFT_JIT_FORMULA_FORMULA_H

#include "jit/formula/case.h"
#include "jit/search/options.h"

typedef struct {
    Request *request;
    ExprPool *pool;
    const Chip *chip;
    int threads, count;
    SweepPlan *sweeps;
    const char *text;
} FormulaPlan;

bool request_needs_sweeps(const Request *request);

// These run inside arena_run().
FormulaPlan plan_formulas(ExprPool *pool, Request *request, const JitOptions *options);

// The texts of the request's best plans, its own first.
const char **formula_alternatives(const FormulaPlan *plan, int most, int *count);

#endif
