// The generator's work, for people. It runs inside arena_run().
#ifndef WEFT_JIT_EMIT_EXPLAIN_H
#define WEFT_JIT_EMIT_EXPLAIN_H

#include "jit/emit/print.h"
#include "jit/search/planner.h"

// Shapes, index expressions, and the plan with its reasons.
const char *explain_plan(const KernelPlan *plan);

// The parts that every explanation has.
void explain_chip(Printer *printer, const Chip *chip);
void explain_view(Printer *printer, const View *view);
void explain_whole_plan(Printer *printer, const char *text); // if it has several parts
void explain_guards(Printer *printer);

#endif
