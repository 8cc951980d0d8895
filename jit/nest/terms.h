// An `add` whose destination is many-to-one would make one atomic addition for each term. This pass finds the
// indices that reach one element and gives them to one thread, which sums them and adds the sum.
//
// They are those along an axis that the destination ignores. Overlapping windows, as in col2im, get such an
// axis by a change of indices: the position and the tap become the element and the tap.
#ifndef WEFT_JIT_NEST_TERMS_H
#define WEFT_JIT_NEST_TERMS_H

#include "jit/nest/nest.h"

// Sets the nest's terms if it has any to sum. The axes that they ran along are gone afterwards.
void nest_gather_terms(Nest *nest);

#endif
