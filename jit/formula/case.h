// The plan of a sweep is one or two *cases*, each a spread with a condition on the variables, and a spare.
#ifndef WEFT_JIT_FORMULA_CASE_H
#define WEFT_JIT_FORMULA_CASE_H

#include "jit/formula/climb.h"

enum { MOST_CASES = 2, SPARE_SLOTS = 2 };

// A spread for some of the launches.
typedef struct {
    const Model *model;
    Candidate *ranked; // cheapest first
    int count;
    Candidate chosen;
    Expr *when;    // NULL if it serves all values of the variables. No launch meets those of two cases
    int too_short; // if not 0, `when` asks for a longer row
} SweepCase;

typedef struct {
    const Sweep *sweep; // as declared
    int move;
    int case_count; // more than one only where inner lengths are variables: see general.h
    SweepCase cases[MOST_CASES];
    Candidate spare; // for any values and any pointers
} SweepPlan;

// Chooses the best that the search finds. Fails if no spread is sound.
SweepCase case_of(Search search, Expr *when);

#endif
