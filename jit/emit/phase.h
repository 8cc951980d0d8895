// Prints one phase: a loop over steps that loads, rearranges, converts and stores. With a batch of several
// steps it is two loops, so that all the loads are in flight before the first is waited for.
#ifndef WEFT_JIT_EMIT_PHASE_H
#define WEFT_JIT_EMIT_PHASE_H

#include "jit/emit/print.h"
#include "jit/schedule/route.h"

// True if the statements need device/edges.hip.
bool emit_phase(Printer *printer, const Route *route, const Phase *phase);

// The last argument of a conversion of `count` elements, with its comma; empty if it takes no such number.
const char *emit_uniform_argument(Printer *printer, const Values *values, int count);

// The unsigned type that carries elements of this size.
const char *emit_element_type(int size);

// Asks for the sectors that the route will write only in part. Returns whether there are any.
bool emit_gaps(Printer *printer, const Route *route);

#endif
