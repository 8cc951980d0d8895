#include "jit/search/geometry.h"

#include "protocol/base/integers.h"

#include <math.h>

enum {
    BYTES_IN_FLIGHT = 32000, // on each compute unit, roughly, whatever the tile
    LARGEST_ALIGNMENT = 256,
};

// The tiling, by axis. The run counts as its last axis.
typedef struct {
    const Plan *plan;
    const Nest *nest;
    double counts[MAX_RANK], distances[MAX_RANK];
} Tiling;

static void count_tiles(Tiling *t, Geometry *geometry) {
    const Plan *plan = t->plan;
    int last = plan->run_axes - 1, order[MAX_RANK];
    double elements = 1;
    for (int k = 0; k < t->nest->rank; k++) {
        elements *= (double)t->nest->axes[k].size;
        t->counts[k] = k > last ? (double)ceil_div(t->nest->axes[k].size, plan->extent[k])
                                : ceil((elements + plan_shift(plan)) / plan->run_length);
    }
    geometry->tiles = 1;
    for (int i = 0, count = plan_tile_order(plan, order); i < count; i++) {
        t->distances[order[i]] = geometry->tiles;
        geometry->tiles *= t->counts[order[i]];
    }
    for (int k = 0; k < last; k++)
        t->distances[k] = t->distances[last];
    geometry->tiles_along_run = t->counts[last];
    geometry->elements = elements / geometry->tiles;
}

// The box that `tiles` consecutive tiles fill.
static void find_window(const Tiling *t, double tiles, double *extent) {
    double along_run = larger(1, tiles / t->distances[0]) * t->plan->run_length;
    for (int k = 0; k < t->nest->rank; k++) {
        double size = (double)t->nest->axes[k].size;
        extent[k] =
            smaller(size, k < t->plan->run_axes ? larger(along_run, 1)
                                                : larger(1, tiles / t->distances[k]) * t->plan->extent[k]);
        along_run /= size;
    }
}

static Stretch find_stretch(const Tiling *t, int operand, const double *window) {
    const Nest *nest = t->nest;
    const Plan *plan = t->plan;
    const int *order = nest->operands[operand].order;
    Stretch stretch = {.stream = 1};
    int64_t span = 1, cut = 0;
    int axes = 0, size = goal_element_size(plan->goal, operand);
    for (; axes < nest->rank && !cut && nest->axes[order[axes]].stride[operand] == span &&
           !nest_is_broken(nest, order[axes], operand);
         axes++) {
        span *= plan->extent[order[axes]];
        if (plan->extent[order[axes]] < nest->axes[order[axes]].size) {
            cut = span;
            stretch.distance = t->distances[order[axes]];
        }
    }
    if (operand == DST && axes >= plan->run_axes && cut)
        span = cut = max64(span / plan->run_length, 1) * plan->run_length;
    int64_t alignment =
        gcd(gcd(goal_row_alignment(plan->goal, operand, axes), cut), LARGEST_ALIGNMENT / size);
    if (operand == DST && plan->edges == EDGES_SHIFTED)
        alignment = max64(alignment, plan_sector(plan));
    for (int i = 0; i < nest->rank && (double)nest->axes[order[i]].stride[operand] <= stretch.stream; i++)
        stretch.stream += (window[order[i]] - 1) * (double)nest->axes[order[i]].stride[operand];
    stretch.stream *= size;
    stretch.bytes = (double)span * size;
    stretch.alignment = (double)alignment * size;
    return stretch;
}

// Windows, taps and broadcasts read an element many times. A merged nest's strides cannot tell.
static double fresh_share(const Nest *nest, const double *window) {
    double distinct = 1, reach = 1, volume = 1;
    for (int i = 0; i < nest->rank && !nest->merged_dst; i++) {
        int k = nest->operands[SRC].order[i];
        double stride = (double)nest->axes[k].stride[SRC];
        distinct *= 1 + (window[k] - 1) * smaller(stride / reach, 1);
        reach += (window[k] - 1) * stride;
        volume *= window[k];
    }
    return distinct / volume;
}

static bool ends_inside_a_line(const Chip *chip, const Stretch *stretch) {
    return stretch->alignment < chip->line_bytes || fmod(stretch->bytes, chip->line_bytes) != 0;
}

Geometry geometry_of(const Plan *plan) {
    const Goal *goal = plan->goal;
    Tiling tiling = {.plan = plan, .nest = goal->nest};
    Geometry geometry = {.halo = 1};
    count_tiles(&tiling, &geometry);
    int size = goal_element_size(goal, DST), last = plan->run_axes - 1;
    double window[MAX_RANK] = {0};
    find_window(&tiling, goal->chip->units * BYTES_IN_FLIGHT / (geometry.elements * size), window);
    geometry.src = find_stretch(&tiling, SRC, window);
    geometry.dst = find_stretch(&tiling, DST, window);
    geometry.fresh = fresh_share(goal->nest, window);
    int64_t share = geometry.tiles_along_run > 1 ? plan->run_length : 0;
    geometry.row_alignment =
        (double)gcd(gcd(goal_row_alignment(goal, DST, plan->run_axes), share), LARGEST_ALIGNMENT / size) *
        size;
    if (plan->staged)
        geometry.halo = (double)plan_load_extent(plan, last) / plan->extent[last];
    geometry.shares_lines = geometry.fresh < 1 || ends_inside_a_line(goal->chip, &geometry.dst) ||
                            (goal_reads(goal) && ends_inside_a_line(goal->chip, &geometry.src));
    return geometry;
}
