// Says why a plan is what it is, from the facts of its nest and its route.
#ifndef WEFT_JIT_EMIT_REASONS_H
#define WEFT_JIT_EMIT_REASONS_H

#include "jit/emit/print.h"
#include "jit/schedule/route.h"
#include "jit/schedule/shuffle.h"

// Each prints a "schedule:" line, and indents a line under it for each further choice that the plan makes.
void explain_route_reasons(Printer *printer, const Route *route);
void explain_shuffle_reasons(Printer *printer, const ShufflePlan *plan);

#endif
