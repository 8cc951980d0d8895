// Lists the plans that are legal for a goal. Nothing here judges them: that is cost.c.
#ifndef WEFT_JIT_SEARCH_CANDIDATES_H
#define WEFT_JIT_SEARCH_CANDIDATES_H

#include "jit/schedule/plan.h"

// Every plan worth weighing, for the goal's nest or a merged form of it.
Plan *plan_candidates(const Goal *goal, int *count);

// One element for each thread, which serves any nest.
Plan plan_plain(const Goal *goal);

#endif
