#include "client/tiers/heat.h"

#include "protocol/base/integers.h"

#include <stdatomic.h>

// Heat is roughly the device's time, in units of a small launch: 256 of those are hot, or 8 large ones. A
// position that each of a model's layers writes once never is.
enum { HOT = 256, BLOCKS_IN_A_UNIT = 256, MOST_HEAT = 32, HULL_FACTOR = 4 };

// The bar doubles after this many tiers, so that early shapes leave room for later ones, and so that a
// daemon that cannot be reached is asked ever more rarely.
enum { TIERS_PER_DOUBLING = 4, MOST_DOUBLINGS = 32 };

// A hull leaves room to grow, in steps so coarse that other runs of the program find it in the cache.
enum { LEAST_BOUND = 1 << 12, BOUND_STEP = 16, HEADROOM = 4, LARGEST_MULTIPLE = 16 };

#define GET(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define SET(place, value) atomic_store_explicit(&(place), value, memory_order_relaxed)

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

static uint64_t key_of(const Sighting *launch) {
    const weft_layout *layout = launch->layout;
    uint64_t hash = 1;
    for (int i = 0; i < layout->request.program->variable_count; i++)
        if (!layout->variables[i].is_float)
            hash = mix(hash, (uint64_t)launch->values[i].i);
    for (int i = 0; i < layout->request.buffer_count; i++)
        hash = mix(hash, (uint64_t)scope_skew(layout, launch->buffers, i));
    return hash;
}

// Keys that share a counter wear each other down, so that it ends up with one that keeps coming back.
static int64_t warm_key(Heat *heat, uint64_t key, int64_t more) {
    int slot = (int)(key % HEAT_COUNTERS);
    bool is_own = GET(heat->counters[slot].key) == key;
    int64_t now = GET(heat->counters[slot].heat) + (is_own ? more : -more);
    if (now <= 0) {
        SET(heat->counters[slot].key, key);
        now = more;
        is_own = true;
    }
    SET(heat->counters[slot].heat, now);
    return is_own ? now : 0;
}

static void widen_hull(Heat *heat, const Sighting *launch) {
    bool is_first = !GET(heat->has_seen);
    for (int i = 0; i < launch->layout->request.program->variable_count; i++) {
        int64_t value = launch->values[i].i;
        SET(heat->seen[i].low, is_first ? value : min64(value, GET(heat->seen[i].low)));
        SET(heat->seen[i].high, is_first ? value : max64(value, GET(heat->seen[i].high)));
        SET(heat->seen[i].bits, GET(heat->seen[i].bits) | value);
    }
    SET(heat->has_seen, true);
}

static int64_t bound_above(int64_t magnitude) {
    int64_t bound = LEAST_BOUND;
    while (bound / HEADROOM < magnitude && bound < INT64_MAX)
        bound = saturating_product(bound, BOUND_STEP);
    return bound;
}

// False if the hull is one point, which an exact tier serves better.
static bool find_hull(Heat *heat, const weft_layout *layout, Scope *hull) {
    bool varies = false;
    *hull = (Scope){0};
    for (int i = 0; i < layout->request.program->variable_count; i++) {
        const weft_variable_info *declared = &layout->variables[i];
        int64_t low = GET(heat->seen[i].low), high = GET(heat->seen[i].high);
        int64_t bits = GET(heat->seen[i].bits) | LARGEST_MULTIPLE;
        if (declared->is_float)
            continue;
        hull->values[i] = (Interval){low, low, 1};
        if (low >= high)
            continue;
        varies = true;
        hull->values[i] = (Interval){max64(declared->min, low < 0 ? -bound_above(-(low + 1)) : 0),
                                     min64(declared->max, bound_above(high)), bits & -bits};
    }
    return varies;
}

bool heat_add(Heat *heat, const Sighting *launch, Scope *hot) {
    int64_t more = min64(1 + launch->blocks / BLOCKS_IN_A_UNIT, MOST_HEAT);
    int64_t bar = (int64_t)HOT << min64(GET(heat->cooled) / TIERS_PER_DOUBLING, MOST_DOUBLINGS);
    if (warm_key(heat, key_of(launch), more) >= bar) {
        scope_of_launch(launch->layout, launch->buffers, launch->values, hot);
        return true;
    }
    if (launch->is_served)
        return false;
    widen_hull(heat, launch);
    int64_t unserved = GET(heat->unserved) + more;
    SET(heat->unserved, unserved);
    return unserved >= HULL_FACTOR * bar && find_hull(heat, launch->layout, hot) &&
           scope_narrows(hot, launch->layout);
}

void heat_cool(Heat *heat, const Sighting *launch, const Scope *hot) {
    if (hot->is_exact)
        SET(heat->counters[key_of(launch) % HEAT_COUNTERS].heat, 0);
    SET(heat->unserved, 0);
    SET(heat->cooled, (int)min64(GET(heat->cooled) + 1, (int64_t)TIERS_PER_DOUBLING * MOST_DOUBLINGS));
}
