#include "jit/emit/reasons.h"

#include "protocol/base/integers.h"

#include <inttypes.h>

#define FORMAT(route, ...) arena_printf((route)->goal.nest->pool->arena, __VA_ARGS__)

// The bytes that divide the address of each of an operand's rows of `axes` axes, up to a sector.
static int64_t row_alignment(const Route *route, int operand, int axes) {
    int size = goal_element_size(&route->goal, operand);
    return gcd(goal_row_alignment(&route->goal, operand, axes),
               max64(route->goal.chip->sector_bytes / size, 1)) *
           size;
}

// How many of the destination's fastest axes are the source's fastest too.
static int shared_axes(const Nest *nest) {
    int count = 0;
    while (count < nest->rank && nest->operands[SRC].order[count] == count)
        count++;
    return count;
}

static const char *why_staged(const Route *route) {
    const Nest *nest = route->goal.nest;
    int same = shared_axes(nest);
    if (nest->is_mirrored)
        return "it transposes in place, so each block reads a tile and its mirror image into shared memory, "
               "half of its threads each, before it writes either";
    if (same == 0)
        return FORMAT(route,
                      "the source's fastest axis is i%d and the destination's is i0, so a tile is read along "
                      "the one into shared memory, and written along the other",
                      nest->operands[SRC].order[0]);
    if (same < nest->rank)
        return FORMAT(
            route,
            "after i%d the source goes on along i%d and the destination along i%d, so shared memory "
            "lets each be taken in its own order",
            same - 1, nest->operands[SRC].order[same], same);
    return FORMAT(
        route,
        "both sides have one order, but shared memory lets threads load %d bytes at a time and store %d, "
        "each at its own alignment",
        route_widest(route, SRC), route_widest(route, DST));
}

// How an operand's elements lie along the destination's fastest axis.
static const char *spacing(const Route *route, int operand) {
    const Nest *nest = route->goal.nest;
    const Expr *step = nest->axes[0].step[operand];
    int64_t stride = nest->axes[0].stride[operand];
    if (step && !expr_is_const(step))
        return "as far apart as the variables say";
    if (stride == 1)
        return step ? "side by side" : "mostly side by side";
    if (!step)
        return "at uneven distances";
    if (stride == 0)
        return "in one place";
    return FORMAT(route, "%" PRId64 " bytes apart", saturating_product(stride, nest->operands[operand].size));
}

static const char *why_direct(const Route *route) {
    const Nest *nest = route->goal.nest;
    int fastest = nest->operands[SRC].order[0];
    if (route_widest(route, SRC) == 0)
        return "nothing is read";
    if (route->plan.depth > 1)
        return FORMAT(
            route,
            "%d rows lie side by side in the source, so a thread loads them together, up to %d bytes at a "
            "time, and rearranges them itself",
            route->plan.depth, route_widest(route, SRC));
    if (fastest == 0)
        return FORMAT(
            route,
            "i0 is the fastest axis on both sides, so shared memory has nothing to reorder: along it "
            "the source's elements lie %s, and the destination's %s",
            spacing(route, SRC), spacing(route, DST));
    return FORMAT(route,
                  "although the source's fastest axis is i%d, the model expects reading across it, %" PRId64
                  " bytes apart, to cost less than a trip through shared memory",
                  fastest, saturating_product(nest->axes[0].stride[SRC], nest->operands[SRC].size));
}

static void explain_rewrites(Printer *printer, const Route *route) {
    const Nest *nest = route->goal.nest;
    if (nest->family)
        print_line(printer,
                   "moves: %d differ only in their buffers and in %d numbers, so they share this code",
                   nest->family->count, nest->family->blank_count);
    if (nest->page)
        print_line(
            printer,
            "page: a table picks pieces smaller than a cache line, so neighbouring lanes take neighbouring "
            "entries. That is fastest if they come in runs of %d",
            nest->page);
    if (nest->term_count > 1)
        print_line(printer, "terms: %d indices reach each element, so a thread sums them before it adds",
                   nest->term_count);
    if (nest->merged_dst)
        print_line(
            printer,
            "merged: the destination's %d fastest axes count as one, and the source's %d, so that a tile "
            "may end anywhere in them",
            nest->merged_dst, nest->merged_src);
}

void explain_route_reasons(Printer *printer, const Route *route) {
    const Plan *plan = &route->plan;
    print_line(printer, "schedule: %s, because %s", plan_schedule(plan),
               plan->staged ? why_staged(route) : why_direct(route));
    printer->depth++;
    explain_rewrites(printer, route);
    if (plan->covering)
        print_line(
            printer,
            "cover: the source's rows are not whole aligned vectors, so the vectors around them are read");
    if (plan->edges != EDGES_WHOLE)
        print_line(printer, "%s: the destination's rows begin at multiples of %" PRId64 " bytes, so %s",
                   plan->edges == EDGES_SHIFTED ? "shifted" : "peeled",
                   row_alignment(route, DST, plan->run_axes),
                   plan->edges == EDGES_SHIFTED ? "each share moves back to a sector boundary"
                                                : "the elements around whole vectors are written singly");
    printer->depth--;
}

void explain_shuffle_reasons(Printer *printer, const ShufflePlan *plan) {
    const Shuffle *shuffle = plan->shuffle;
    bool is_read = shuffle->kind == SHUFFLE_SPLIT || shuffle->kind == SHUFFLE_GATHER;
    const Strips *wide = is_read ? &shuffle->in : &shuffle->out,
                 *other = is_read ? &shuffle->out : &shuffle->in;
    int bytes = wide->width * shuffle->copy->operands[is_read ? SRC : DST].size;
    if (shuffle->kind == SHUFFLE_STITCH)
        print_line(
            printer,
            "schedule: direct, because a table picks rows of %d bytes that may begin anywhere, so each "
            "thread cuts its vector from the aligned ones around it",
            bytes);
    else if (shuffle_has_table(shuffle))
        print_line(printer,
                   "schedule: tile, because a table %s %d elements of each row of %d bytes, so whole rows go "
                   "through "
                   "shared memory",
                   is_read ? "picks" : "places", other->width, bytes);
    else if (shuffle->sections > 1)
        print_line(printer,
                   "schedule: tile, because many moves each %s a part of every row, so rows go through "
                   "shared memory in %d sections of up to %d bytes",
                   is_read ? "read" : "write", shuffle->sections, bytes);
    else
        print_line(
            printer,
            "schedule: tile, because %d moves each %s a part of every row of %d bytes, so whole rows go "
            "through shared memory",
            other->count, is_read ? "read" : "write", bytes);
}
