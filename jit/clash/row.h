// Many stores to one buffer, as in a concatenation, have too many pairs for a launch to check each. But they
// usually lie in a row, one after another, and the row repeats along dimensions that they all share. That
// takes one comparison for each store. It asks more than the pairs do: a row's gaps must stay empty too.
#ifndef WEFT_JIT_CLASH_ROW_H
#define WEFT_JIT_CLASH_ROW_H

#include "jit/clash/region.h"

// Whether the regions lie so, and hence miss each other. region_misses() has seen each; they get sorted.
Value row_is_disjoint(Prover *prover, const Region **regions, int count);

#endif
