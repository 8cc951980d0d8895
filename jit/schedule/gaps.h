// Where the destination's rows end inside a sector and nothing continues them, memory has to read that sector
// before it can be written. Left to the store, the read holds up everything behind it. So a block asks for
// those sectors first, all at once.
#ifndef WEFT_JIT_SCHEDULE_GAPS_H
#define WEFT_JIT_SCHEDULE_GAPS_H

#include "jit/schedule/plan.h"

// For each thread and step: the offset of an element at one end of a row.
typedef struct {
    int steps; // 0 if the plan has no such rows
    Access end;
} Gaps;

// The tile begins at `origin` along each axis that is not in the run, and has share `run_tile` of the run.
Gaps gaps_find(const Plan *plan, Expr *const *origin, Expr *run_tile);

#endif
