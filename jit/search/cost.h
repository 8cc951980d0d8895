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

typedef enum {
#define WEIGHT(name, value) name,
#include "jit/search/weights.def"
#undef WEIGHT
    WEIGHT_COUNT
} Weight;

extern const double FITTED_WEIGHTS[WEIGHT_COUNT];

// All that the model knows of a plan. It outlives the plan, so that a fit can weigh it many times.
typedef struct {
    const Chip *chip;
    Geometry geometry;
    Demand demand;
    int src_size, dst_size;
    int reads; // of the source, for each element that is written
    bool looks_up, adds, is_general, staged;
    Edges edges;
    int threads, run_length, rows, width, depth, load_width;
    double surcharge; // a factor for what no timing shows, such as the time to compile
} Profile;

Profile profile_of(const Plan *plan, const Geometry *geometry, const Demand *demand);
Cost cost_of_profile(const double *weights, const Profile *profile);

Cost cost_of(const Plan *plan, const Geometry *geometry, const Demand *demand);

// From the route's real accesses.
Cost cost_of_route(const Route *route);

#endif
