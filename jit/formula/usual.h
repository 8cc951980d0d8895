// A sweep whose *inner* lengths are variables cannot be planned as declared: no vector can be proved, and a
// tile for long rows is nearly empty at short ones. So it is analysed again for the usual launches, whose
// inner lengths are whole vectors, and is planned for lengths that are ordinary rather than the largest.
#ifndef WEFT_JIT_FORMULA_USUAL_H
#define WEFT_JIT_FORMULA_USUAL_H

#include "jit/formula/model.h"

// Sets of axes.
typedef struct {
    uint64_t inner; // those along which a heavy stream's vectors lie, unless the stream is one long run
    uint64_t row;   // the strand of an inner axis that a block must see whole, if its length is a variable
} Roles;

Roles usual_roles(const Model *model, Probe *probe);

// For each variable, what helps. If it `pins`, the lengths of inner axes and rows are their `typical` ones.
// NULL if no variable shapes the sweep's tiles or vectors, or if there is nothing to pin.
Belief *usual_beliefs(const Model *declared, bool pins);

// The sweep where the beliefs hold, and the condition for that. NULL if it would then have nothing to do.
Sweep *usual_sweep(const Sweep *declared, const Belief *beliefs, Expr **holds);

// Gives the lengths that are unknown ordinary values, and the row this one.
void usual_guess(Probe *probe, Roles roles, int64_t row_length);

#endif
