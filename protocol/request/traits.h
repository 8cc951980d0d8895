// What each transform promises, whatever its numbers. Passes ask here rather than keep lists of ops, and
// where one needs an op's own arithmetic it has a switch with no default, so a new op does not compile until
// every pass has a case for it.
#ifndef WEFT_PROTOCOL_REQUEST_TRAITS_H
#define WEFT_PROTOCOL_REQUEST_TRAITS_H

#include "protocol/request/request.h"

// Each is a promise, so one that is left out costs a shortcut and never a result.
typedef enum {
    TRAIT_ONE_TO_ONE = 1, // no lower index is reached twice, unless a table repeats an entry
    TRAIT_ONTO = 2,       // every lower index is reached, unless the upper shape is empty
    TRAIT_TOTAL = 4,      // it is valid at every upper index
    TRAIT_LINEAR = 8,    // where it is valid, each lower index is a constant plus multiples of the upper ones
    TRAIT_NO_TABLE = 16, // it reads no memory
} Trait;

bool transform_has(const Transform *transform, Trait trait);

// Whether every transform of the chain has it.
bool chain_has(const Transform *chain, int count, Trait trait);

// Whether two transforms of equal lower shapes map indices alike, for all values of the variables.
bool transforms_are_equal(const Transform *a, const Transform *b);

// Whether a variable stands in a view's placement or anywhere in its chain.
bool view_has_variables(const Program *program, const View *view);

#endif
