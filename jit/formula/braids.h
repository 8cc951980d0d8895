// The ways to deal a sweep's axes into strands that are worth trying.
#ifndef WEFT_JIT_FORMULA_BRAIDS_H
#define WEFT_JIT_FORMULA_BRAIDS_H

#include "jit/formula/model.h"

// At least one, each with its strides measured. The first has the fewest strands.
Braid *braids_of(const Model *model, Probe *probe, int *count);

#endif
