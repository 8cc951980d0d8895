// Finds the launches that deserve a tier, inside the launch itself: so with no lock and no allocation.
// Threads may lose each other's counts, which only delays a tier.
//
// One set of values and skews gets hot by being launched again and again. Where values keep changing, the
// launches that no tier serves get hot together, and their scope is a generous hull of them all.
#ifndef WEFT_CLIENT_TIERS_HEAT_H
#define WEFT_CLIENT_TIERS_HEAT_H

#include "client/tiers/scope.h"

enum { HEAT_COUNTERS = 64 };

// Start from zero.
typedef struct {
    struct {
        _Atomic uint64_t key;
        _Atomic int64_t heat;
    } counters[HEAT_COUNTERS];
    struct {
        _Atomic int64_t low, high;
        _Atomic int64_t bits; // of all values, or-ed
    } seen[MAX_VARIABLES];
    _Atomic bool has_seen;
    _Atomic int64_t unserved;
    _Atomic int cooled; // how often; each raises the bar a little
} Heat;

// A launch that has passed its checks.
typedef struct {
    const weft_layout *layout;
    const weft_buffer *buffers;
    const weft_value *values;
    unsigned blocks;
    bool is_served; // by a tier for a range
} Sighting;

// Counts a launch. If that makes a scope hot, it is stored.
bool heat_add(Heat *heat, const Sighting *launch, Scope *hot);

// Starts again for a scope that was hot at this launch, once its tier has been asked for.
void heat_cool(Heat *heat, const Sighting *launch, const Scope *hot);

#endif
