// Vectorisation, by proof. Given the offsets of the elements that a thread handles together, it joins those
// that have one condition and provably fill an aligned vector. Whatever it cannot prove stays narrower, so a
// plan that guesses wrong about a layout is slow, never wrong.
#ifndef WEFT_JIT_SCHEDULE_VECTORIZE_H
#define WEFT_JIT_SCHEDULE_VECTORIZE_H

#include "jit/nest/lower.h"

enum { MOST_ITEM_ELEMENTS = 64 };

// One load or store instruction.
typedef struct {
    Access access; // of its lowest element
    int count;
    int elements[16]; // by position: one of the thread's elements that lies there
} Transfer;

typedef struct {
    int transfer, position;
} Place;

typedef struct {
    int count;
    Transfer *list;
    Place *places; // by element; elements with the same access share one
} Transfers;

// `skew` is how many elements the pointer lies past an aligned address, and `widest` a power of two.
Transfers transfers_group(ExprPool *pool, const Access *elements, int count, int widest, Expr *skew);

// The same, but two elements with one access do not share a place: both additions to it must happen.
Transfers transfers_group_each(ExprPool *pool, const Access *elements, int count, int widest, Expr *skew);

// The most elements in a transfer that can happen.
int transfers_widest(const Transfers *transfers);

#endif
