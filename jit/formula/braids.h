// The ways to deal a sweep's axes into strands that are worth trying.
#ifndef WEFT_JIT_FORMULA_BRAIDS_H
#define WEFT_JIT_FORMULA_BRAIDS_H

#include "jit/formula/model.h"

// At least one, each with its strides measured. The first has the fewest strands.
Braid *braids_of(const Model *model, Probe *probe, int *count);

// Keeps those that have the `row` as one strand, and plans for at most `longest` of it. If some can have
// teams it keeps only them, and gives them teams. Gives their number.
int braids_with_row(Braid *braids, int count, const Probe *probe, uint64_t row, int64_t longest);

#endif
