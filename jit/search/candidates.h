// Lists the plans that are legal for a goal. Nothing here judges them: that is cost.c.
#ifndef WEFT_JIT_SEARCH_CANDIDATES_H
#define WEFT_JIT_SEARCH_CANDIDATES_H

#include "jit/schedule/plan.h"

// Coarse tiles span powers of two, in whole lines where they can. A fine list adds the sizes between those,
// and is several times as long.
typedef enum { GRAIN_COARSE, GRAIN_FINE } Grain;

// Every plan worth weighing, for the goal's nest or a merged form of it.
Plan *plan_candidates(const Goal *goal, Grain grain, int *count);

// One element for each thread, which serves any nest.
Plan plan_plain(const Goal *goal);

#endif
