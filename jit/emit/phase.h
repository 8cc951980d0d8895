// Prints one phase: a loop over steps that loads, rearranges, converts and stores. With a batch of several
// steps it is two loops, so that all the loads are in flight before the first is waited for.
#ifndef WEFT_JIT_EMIT_PHASE_H
#define WEFT_JIT_EMIT_PHASE_H

#include "jit/emit/print.h"
#include "jit/schedule/route.h"

// True if the statements need device/edges.hip.
bool emit_phase(Printer *printer, const Route *route, const Phase *phase);

// The unsigned type that carries elements of this size.
const char *emit_element_type(int size);

#endif
