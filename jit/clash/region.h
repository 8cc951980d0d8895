// What a view reaches, without visiting its indices. Going down the chain from the whole final shape, each
// dimension gets a span that holds every index that is used there. Affine transforms keep the spans exact;
// the others widen them. Level k is the shape after k transforms, so level 0 is the shape in memory.
#ifndef WEFT_JIT_CLASH_REGION_H
#define WEFT_JIT_CLASH_REGION_H

#include "jit/clash/span.h"
#include "protocol/request/request.h"

// Start one as {view}; the rest is worked out when it is first needed.
typedef struct {
    const View *view;
    Value *one_to_one;          // by level: whether all of that shape maps one-to-one to memory
    const Span *const **levels; // by level and dimension
    Span memory;                // the offsets
    Value empty;                // whether it is known to have no valid index
} Region;

// A gather counts as one-to-one: repeated entries are the caller's concern.
Value region_is_one_to_one(Prover *prover, Region *region);

// Whether two views of a buffer share no element. If `trust_tables`, elements that they share only by way of
// repeated entries of one table do not count.
Value region_misses(Prover *prover, Region *a, Region *b, bool trust_tables);

// Whether the view has neither variables nor tables.
bool region_is_fixed(const Program *program, const Region *region);

#endif
