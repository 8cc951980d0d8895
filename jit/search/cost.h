// The cost model: how long a plan takes, from what it asks of each part of the chip.
#ifndef WEFT_JIT_SEARCH_COST_H
#define WEFT_JIT_SEARCH_COST_H

#include "jit/search/count.h"
#include "jit/search/geometry.h"

// How many more tiles a spare route may have than the aligned one, without a loop around it.
#define SPARE_TILE_ALLOWANCE 1.125

typedef struct {
    double cycles;     // for the whole move, with a small charge for the time to compile it
    double ideal;      // for a plain copy of as many bytes
    const char *limit; // the part of the chip that is busiest
    Geometry geometry;
    Demand demand;
} Cost;

Cost cost_of(const Plan *plan, const Geometry *geometry, const Demand *demand);

// From the route's real accesses.
Cost cost_of_route(const Route *route);

#endif
