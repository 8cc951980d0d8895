// Estimates what count.h would count, without building a route: thousands of plans are sifted this way.
#ifndef WEFT_JIT_SEARCH_ESTIMATE_H
#define WEFT_JIT_SEARCH_ESTIMATE_H

#include "jit/search/count.h"
#include "jit/search/geometry.h"

Demand demand_estimate(const Plan *plan, const Geometry *geometry);

#endif
