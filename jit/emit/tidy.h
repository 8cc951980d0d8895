// Finds what a route need not print, so that a kernel reads as if it were written by hand.
#ifndef WEFT_JIT_EMIT_TIDY_H
#define WEFT_JIT_EMIT_TIDY_H

#include "jit/schedule/route.h"

// The phase without the tests that the code around each access has made already. That includes *common, a
// condition for the whole of each step.
const Phase *phase_tidy(const Route *route, const Phase *phase, Expr **common);

#endif
