// What a view reaches, without visiting its indices. Going down the chain from its subscripts, each
// dimension gets a span that holds every index that is used there. Affine transforms keep the spans exact;
// the others widen them. Level k is the shape after k transforms, so level 0 is the shape in memory.
#ifndef WEFT_JIT_CLASH_REGION_H
#define WEFT_JIT_CLASH_REGION_H

#include "jit/clash/span.h"
#include "protocol/request/request.h"

typedef struct {
    const View *view;
    const Span **subscripts; // by dimension of the final shape
    Value unused;            // whether it has no index at all
    Value empty;             // whether the spans show that none is valid
    Value exact;             // whether the spans hold: no subscript overflows
    // The rest is worked out when it is first needed.
    Value *one_to_one;          // by level: whether all of that shape maps one-to-one to memory
    const Span *const **levels; // by level and dimension
    Span memory;                // the offsets; with parts, within one
} Region;

// All of a view. `unused` is whether no index is visited anyway.
Region region_of(Program *program, const View *view, Value unused);

// Leaves one dimension only the members of `span` that lie inside it, which the caller may know that all do.
// The span's least member and its reach are below 2^62.
void region_narrow(Program *program, Region *region, int dim, const Span *span, bool is_inside);

// Whether it is known to have no valid index.
Value region_is_empty(Program *program, const Region *region);

// Whether no element is reached twice, where `distinct` is whether no index is. A gather counts as
// one-to-one: repeated entries are the caller's concern.
Value region_is_one_to_one(Prover *prover, Region *region, Value distinct);

// Whether two views of a buffer share no bit. If `trust_tables`, elements that they share only by way of
// repeated entries of one table do not count.
Value region_misses(Prover *prover, Region *a, Region *b, bool trust_tables);

// Whether two views of a buffer are one type in one layout.
bool views_are_equal(const View *a, const View *b);

#endif
