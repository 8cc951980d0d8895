// Turns the digits of a spread into the point that each slot stands for.
#include "jit/emit/formula/thread.h"

#include "protocol/base/integers.h"

struct Leaders {
    uint32_t strands;
    int *slots;
    struct Leaders *next;
};

static Frame *new_frame(Thread *thread, int count) {
    Arena *arena = thread->pool->arena;
    const Graph *graph = thread->sweep->graph;
    Frame *frame = ARENA_NEW(arena, Frame, 1);
    *frame = (Frame){.thread = thread,
                     .count = count,
                     .unbound = thread->looped,
                     .points = arena_alloc(arena, (size_t)count, sizeof *frame->points),
                     .loose_points = arena_alloc(arena, (size_t)count, sizeof *frame->points),
                     .values = ARENA_NEW(arena, Local **, graph->node_count),
                     .sites = ARENA_NEW(arena, Site *, graph->operand_count)};
    for (int slot = 0; slot < count; slot++)
        for (int k = 0; k < graph->axis_count; k++)
            frame->points[slot][k] = frame->loose_points[slot][k] = expr_const(thread->pool, 0);
    return frame;
}

// The rules join the digits of a position again only where lengths are constants. Written as p - n * (p div
// n), a digit cancels against the next for any n, though its range is no longer known.
static void unflatten(Frame *frame, int slot, const Strand *strand, Expr *position) {
    ExprPool *pool = frame->thread->pool;
    for (int i = 0; i < strand->count; i++) {
        int k = strand->axes[i];
        Expr *length = frame->thread->sweep->lengths[k], *digit = position, *loose = position;
        if (i + 1 < strand->count) {
            digit = expr_mod(pool, position, length);
            position = expr_div(pool, position, length);
            loose = expr_is_const(length) ? digit : expr_sub(pool, loose, expr_mul(pool, position, length));
        }
        frame->points[slot][k] = digit;
        frame->loose_points[slot][k] = loose;
    }
}

static void place_strand(Frame *frame, int s, Expr *origin) {
    const Thread *thread = frame->thread;
    ExprPool *pool = thread->pool;
    const Strand *strand = &thread->braid->strands[s];
    // Tiles and turns that divide the length never pass its end; a strand that has neither may be empty.
    bool fits = expr_divisor(strand->length) % digits_extent(thread->spread->digits[s]) == 0 &&
                (!strand->is_owned || thread->looped >> s & 1) &&
                expr_is(spread_stretch(thread->spread, s), 1);
    const int *leaders = frame_leaders(frame, 1U << s);
    frame->is_inside[s] = ARENA_NEW(pool->arena, Expr *, frame->count);
    for (int slot = 0; slot < frame->count; slot++) {
        int leader = leaders[slot];
        if (leader == slot) {
            Expr *position = expr_add(pool, origin, frame->places[s][slot]);
            // What is made of a team's size is worked out once, and not again in each product with a stride.
            if (thread->team && s == thread->braid->taker)
                position = expr_whole(pool, position);
            frame->is_inside[s][slot] =
                fits ? expr_const(pool, 1) : expr_less(pool, position, strand->length);
            unflatten(frame, slot, strand, position);
        }
        frame->is_inside[s][slot] = frame->is_inside[s][leader];
        for (int i = 0; i < strand->count; i++) {
            frame->points[slot][strand->axes[i]] = frame->points[leader][strand->axes[i]];
            frame->loose_points[slot][strand->axes[i]] = frame->loose_points[leader][strand->axes[i]];
        }
    }
}

static Expr *thread_digit(const Thread *thread, int place, int count) {
    return expr_mod_by(thread->pool, expr_div_by(thread->pool, thread->number, place), count);
}

Frame *frame_of_thread(Thread *thread) {
    ExprPool *pool = thread->pool;
    const Spread *spread = thread->spread;
    Frame *frame = new_frame(thread, spread_slots(spread, UINT32_MAX));
    int lane_place = 1, wave_place = 1, slot_place = 1;
    for (int s = 0; s < thread->braid->count; s++)
        wave_place *= spread->digits[s].lanes;
    for (int s = 0; s < thread->braid->count; s++) {
        Digits digits = spread->digits[s];
        Expr *waves = expr_times(pool, thread_digit(thread, wave_place, digits.waves), digits.lanes);
        Expr *first = expr_add(pool, thread_digit(thread, lane_place, digits.lanes), waves);
        Expr *threads = expr_const(pool, (int64_t)digits.lanes * digits.waves);
        if (thread->team && s == thread->braid->row) {
            first = expr_mod(pool, thread->number, thread->team);
            threads = thread->team;
        } else if (thread->team && s == thread->braid->taker) {
            first = expr_div(pool, thread->number, thread->team);
            threads = spread_stretch(spread, s);
        }
        frame->places[s] = ARENA_NEW(pool->arena, Expr *, frame->count);
        for (int slot = 0; slot < frame->count; slot++) {
            int own = slot / slot_place % digits_slots(digits);
            Expr *vector = expr_add(pool, first, expr_times(pool, threads, own / digits.width));
            vector = expr_is_const(threads) ? vector : expr_whole(pool, vector);
            frame->places[s][slot] =
                expr_plus(pool, expr_times(pool, vector, digits.width), own % digits.width);
        }
        lane_place *= digits.lanes;
        wave_place *= digits.waves;
        slot_place *= digits_slots(digits);
        place_strand(frame, s, thread->origins[s]);
    }
    return frame;
}

Frame *frame_open_loop(Frame *outer, int strand) {
    Thread *thread = outer->thread;
    ExprPool *pool = thread->pool;
    Printer *printer = thread->printer;
    const Graph *graph = thread->sweep->graph;
    size_t count = (size_t)outer->count;
    Frame *frame = arena_copy(pool->arena, outer, 1, sizeof *outer);
    frame->unbound &= ~(1U << strand);
    frame->points = arena_copy(pool->arena, outer->points, count, sizeof *outer->points);
    frame->loose_points = arena_copy(pool->arena, outer->loose_points, count, sizeof *outer->points);
    frame->values = ARENA_NEW(pool->arena, Local **, graph->node_count);
    frame->sites = ARENA_NEW(pool->arena, Site *, graph->operand_count);
    for (int id = 0; id < graph->node_count; id++)
        if (!(graph->nodes[id]->axes & thread->braid->strands[strand].mask))
            frame->values[id] = outer->values[id];

    if (printer->depth + 4 >= MOST_SCOPES)
        arena_fail(pool->arena, ERROR_INVALID_REQUEST, "formula",
                   "its reductions would nest more than %d loops deep", printer->depth);
    Expr *turns = spread_steps(thread->spread, strand);
    const char *name = print_name(printer, "turn"), *end = print_operand(printer, turns);
    print_line(printer, "#pragma unroll 1");
    print_open(printer, "for (%s %s = 0; %s < %s; %s++)", print_type(turns), name, name, end, name);
    Expr *turn = expr_local(pool, name, 0, turns->high - 1);
    place_strand(frame, strand, expr_times(pool, turn, digits_extent(thread->spread->digits[strand])));
    thread->scratch_is_busy = true; // from the turn before
    return frame;
}

Frame *frame_at_places(Thread *thread, int count, Expr **places[MOST_STRANDS], Expr *const *exists) {
    Frame *frame = new_frame(thread, count);
    frame->is_staging = true;
    for (int s = 0; s < thread->braid->count; s++) {
        if (!places[s])
            continue;
        frame->places[s] = places[s];
        place_strand(frame, s, thread->origins[s]);
        for (int slot = 0; slot < count; slot++)
            frame->is_inside[s][slot] = expr_and(thread->pool, frame->is_inside[s][slot], exists[slot]);
    }
    return frame;
}

static bool share_places(const Frame *frame, int a, int b, uint32_t strands) {
    for (; strands; strands &= strands - 1)
        if (frame->places[__builtin_ctz(strands)][a] != frame->places[__builtin_ctz(strands)][b])
            return false;
    return true;
}

const int *frame_leaders(Frame *frame, uint32_t strands) {
    Arena *arena = frame->thread->pool->arena;
    for (const struct Leaders *known = frame->leaders; known; known = known->next)
        if (known->strands == strands)
            return known->slots;
    struct Leaders leaders = {strands, ARENA_NEW(arena, int, frame->count), frame->leaders};
    for (int slot = 0; slot < frame->count; slot++)
        while (!share_places(frame, leaders.slots[slot], slot, strands))
            leaders.slots[slot]++;
    frame->leaders = arena_copy(arena, &leaders, 1, sizeof leaders);
    return leaders.slots;
}

Expr *frame_is_inside(const Frame *frame, int slot, uint32_t strands) {
    Expr *inside = expr_const(frame->thread->pool, 1);
    for (; strands; strands &= strands - 1)
        inside = expr_and(frame->thread->pool, inside, frame->is_inside[__builtin_ctz(strands)][slot]);
    return inside;
}
