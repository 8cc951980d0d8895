// The cases of a sweep whose inner lengths are variables (usual.h). The launch program picks the first that
// holds:
//   typical  the inner lengths are the `typical` ones; or, if there are none,
//   held     they are whole vectors, and a reduced row fits a block's registers;
//   open     they are whole vectors. A reduced row takes a loop.
// Other launches take the spare. Where a reduced row's length is unknown, the spreads have teams (spread.h).
#ifndef WEFT_JIT_FORMULA_GENERAL_H
#define WEFT_JIT_FORMULA_GENERAL_H

#include "jit/formula/case.h"

// The plan has one case, for the sweep as declared. Gives whether it was worth replacing that, and then sets
// the spare too.
bool find_general_cases(SweepPlan *plan, int sweep_count);

// Once their spreads are chosen: each case takes the launches that its spread serves, and no earlier one
// does.
void share_out_launches(SweepPlan *plan);

#endif
