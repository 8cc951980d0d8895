// Which tile each half of a block takes in a transpose in place. schedule/pairs.h has the idea.
#ifndef WEFT_JIT_EMIT_PAIR_H
#define WEFT_JIT_EMIT_PAIR_H

#include "jit/emit/print.h"
#include "jit/schedule/route.h"

// Declares `thread`, within its half, and `side`, which is 0 or 1.
void emit_pair_threads(Printer *printer, int threads_per_half);

// The text of the tile's number, given that of the pair's.
const char *emit_pair_tile(Printer *printer, const Route *route, const char *pair);

#endif
