// What a formula's subscripts reach, and whether they tell a store's points apart.
#ifndef WEFT_JIT_CLASH_SUBSCRIPTS_H
#define WEFT_JIT_CLASH_SUBSCRIPTS_H

#include "jit/clash/region.h"
#include "protocol/request/graph.h"

typedef struct SubscriptReader SubscriptReader;

SubscriptReader *subscript_reader(Prover *prover, const Graph *graph);

// Narrows `region` to the operand's subscripts. Returns whether they differ at all points of `axes`, given
// that the subscripts of the dimensions `trusted` do at all points of their own.
Value subscripts_study(SubscriptReader *reader, int operand, uint64_t axes, uint64_t trusted, Region *region);

#endif
