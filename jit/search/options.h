// What a caller of the generator may ask of the planner.
#ifndef WEFT_JIT_SEARCH_OPTIONS_H
#define WEFT_JIT_SEARCH_OPTIONS_H

#include "protocol/wire/target.h"

typedef struct {
    Target plan_for; // the chip to plan for; the source itself compiles for every target
    // NULL for the planner's choice; "plain" for one element a thread with no rewriting of the axes, to
    // check other plans against; or a text from jit_plans(). Any other text is ERROR_INVALID_ARGUMENT.
    const char *plan;
} JitOptions;

#endif
