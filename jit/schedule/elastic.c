// Each sum that is used again is made opaque, since the normal form would multiply it out over every
// launch-time factor. The range that is claimed for it holds in all the lanes that go on to use it.
#include "jit/schedule/elastic.h"

#include "jit/schedule/box.h"
#include "protocol/base/integers.h"

enum {
    MOST_RANK = 12,    // each axis takes a dozen of the kernel's arguments
    VECTOR_BATCH = 3,  // loads in flight; more would take long to compile
    ELEMENT_BATCH = 4, // likewise where elements are loaded singly
    MOST_BATCHED_NODES = 256,
    CARRY_BITS = 19, // n * ceil(2^19 / d) >> 19 is n / d while n * d < 2^19
};

typedef struct {
    const Goal *goal;
    const Nest *nest;
    ExprPool *pool;
    Route *route;
    Box box;
    Expr *origin[MAX_RANK], *extent[MAX_RANK]; // of this tile, which the nest's end may cut short
    Expr *corner[OPERAND_SLOTS];               // the address of its first element, counting the skew
    Expr *lead;                                // that element's place in shared memory
} Builder;

// What a thread has at one step: a column of one of the tile's rows.
typedef struct {
    Expr *digit[MAX_RANK], *column, *exists;
} Item;

bool elastic_serves(const Nest *nest) {
    return nest->rank <= MOST_RANK && !nest->is_mirrored && nest->term_count == 1 && !nest->page &&
           !nest->family;
}

// The same value with the same range, but as one term.
static Expr *whole(const Builder *b, Expr *e, const char *name) {
    return expr_named(expr_whole(b->pool, e), name);
}

static Expr *align_down(const Builder *b, Expr *x, int unit) {
    return expr_times(b->pool, expr_div_by(b->pool, x, unit), unit);
}

static Expr *is_positive(const Builder *b, Expr *x) {
    return expr_non_negative(b->pool, expr_plus(b->pool, x, -1));
}

static Expr *negation(const Builder *b, Expr *condition) {
    return expr_less(b->pool, condition, expr_const(b->pool, 1));
}

static Expr *divide_up(const Builder *b, Expr *x, int divisor) {
    return expr_div_by(b->pool, expr_plus(b->pool, x, divisor - 1), divisor);
}

static Expr *skew_of(const Builder *b, int operand) {
    int width = operand == SRC ? b->box.load_width : operand == DST ? b->box.store_width : 1;
    return width > 1 ? goal_skew(b->goal, operand) : expr_const(b->pool, 0);
}

// No tile has less than one element, which bounds their number.
static void place_tile(Builder *b) {
    ExprPool *pool = b->pool;
    const Nest *nest = b->nest;
    Expr *counts[MAX_RANK] = {0}, *digits[MAX_RANK], *tiles = expr_const(pool, 1);
    for (int k = 0; k < nest->rank; k++) {
        Expr *length = nest->axes[k].length, *extent = b->box.extent[k];
        Expr *count = expr_div(pool, expr_add(pool, length, expr_plus(pool, extent, -1)), extent);
        counts[k] = expr_opaque(pool, count, 0, length->high);
        tiles = expr_opaque(pool, expr_mul(pool, tiles, counts[k]), 0, MAX_VIEW_SIZE);
    }
    b->route->tiles = tiles;
    expr_unflatten(pool, expr_index(pool, INDEX_TILE, tiles->high), counts, nest->rank, digits);
    for (int k = 0; k < nest->rank; k++) {
        Expr *length = whole(b, nest->axes[k].length, NULL), *extent = b->box.extent[k];
        bool is_spanned = expr_is(counts[k], 1);
        Expr *origin = expr_mul(pool, whole(b, digits[k], "at"), extent);
        b->origin[k] = is_spanned
                           ? expr_const(pool, 0)
                           : expr_named(expr_opaque(pool, origin, 0, max64(length->high - 1, 0)), "origin");
        Expr *left = expr_min(pool, expr_sub(pool, length, b->origin[k]), extent);
        b->extent[k] = is_spanned ? extent : expr_named(expr_opaque(pool, left, 1, extent->high), "extent");
    }
}

static bool is_linear(const Nest *nest, int operand) {
    for (int k = 0; k < nest->rank; k++)
        if (!nest->axes[k].step[operand])
            return false;
    return true;
}

static Expr *step_of(const Builder *b, int axis, int operand) {
    return whole(b, b->nest->axes[axis].step[operand], NULL);
}

static void find_corners(Builder *b) {
    ExprPool *pool = b->pool;
    Expr *zeros[MAX_RANK];
    for (int k = 0; k < b->nest->rank; k++)
        zeros[k] = expr_const(pool, 0);
    FOR_EACH_OPERAND (operand, b->nest) {
        bool is_sum = is_linear(b->nest, operand);
        Expr *corner =
            expr_substitute(pool, b->nest->operands[operand].access.offset, is_sum ? zeros : b->origin);
        for (int k = 0; is_sum && k < b->nest->rank; k++)
            corner = expr_add(pool, corner, expr_mul(pool, b->origin[k], step_of(b, k, operand)));
        b->corner[operand] = whole(b, expr_add(pool, corner, skew_of(b, operand)), "corner");
    }
    b->lead = expr_named(expr_mod_by(pool, b->corner[SRC], b->box.load_width), "lead");
}

// The elements in each of this tile's rows.
static Expr *run_length(const Builder *b, const Runs *runs) {
    Expr *length = expr_const(b->pool, 1);
    for (int k = 0; k < b->nest->rank; k++)
        if (!expr_is(runs->along[k], 1))
            length = expr_mul(b->pool, length, expr_min(b->pool, b->extent[k], runs->along[k]));
    return expr_named(expr_opaque(b->pool, length, 1, runs->length->high), "run");
}

static Draft *add_phase(const Builder *b, const char *title, int element_count) {
    ExprPool *pool = b->pool;
    ARENA_ASSERT(pool->arena, b->route->phase_count < MOST_PHASES);
    Draft *draft = ARENA_NEW(pool->arena, Draft, 1);
    *draft = (Draft){.phase = &b->route->phases[b->route->phase_count++]};
    *draft->phase = (Phase){.title = title,
                            .when = expr_const(pool, 1),
                            .batch = 1,
                            .terms = 1,
                            .element_count = element_count,
                            .source_valid = ARENA_NEW(pool->arena, Expr *, element_count)};
    return draft;
}

static void finish_phase(const Builder *b, const Draft *draft) {
    Phase *phase = draft->phase;
    FOR_EACH_OPERAND (operand, b->nest)
        if (operand == SRC || operand == DST || phase->writes_shared) { // a tile is scaled on its way in
            bool is_shared = phase_is_shared(phase, operand);
            phase->transfers[operand] =
                transfers_group(b->pool, draft->access[operand], phase->element_count,
                                is_shared ? b->box.chunk : goal_widest(b->goal, operand),
                                is_shared ? expr_const(b->pool, 0) : skew_of(b, operand));
        }
}

// Deals out `columns` items in each of an operand's rows, with its own fastest axes first.
static Item deal_items(const Builder *b, Phase *phase, int operand, const Runs *runs, Expr *columns) {
    ExprPool *pool = b->pool;
    int threads = b->goal->threads, axes[MAX_RANK] = {0}, count = 0;
    Expr *items = expr_opaque(pool, expr_mul(pool, runs->rows, columns), 0, b->box.capacity);
    phase->rounds = whole(b, divide_up(b, items, threads * phase->batch), NULL);
    phase->steps = (int)max64(phase->rounds->high, 2) * phase->batch;
    Expr *number = expr_add(pool, expr_index(pool, INDEX_THREAD, threads),
                            expr_times(pool, expr_index(pool, INDEX_STEP, phase->steps), threads));
    Expr *lengths[MAX_RANK + 1] = {whole(b, expr_max(pool, columns, expr_const(pool, 1)), NULL)},
                             *digits[MAX_RANK + 1];
    Item item = {.exists = expr_const(pool, 1)};
    for (int i = 0; i < b->nest->rank; i++) {
        int k = b->nest->operands[operand].order[i];
        item.digit[k] = expr_const(pool, 0);
        if (!expr_is(runs->across[k], 1)) {
            axes[count++] = k;
            lengths[count] = runs->across[k];
        }
    }
    expr_unflatten(pool, whole(b, number, "item"), lengths, count + 1, digits);
    item.column = expr_named(digits[0], "column");
    for (int i = 0; i < count; i++) {
        int k = axes[i];
        // The last digit is not wrapped, so its test is also the one for running out of items.
        Expr *limit = i + 1 < count ? b->extent[k] : expr_min(pool, b->extent[k], runs->across[k]);
        item.digit[k] = expr_named(digits[i + 1], "row");
        item.exists = expr_and(pool, item.exists, expr_less(pool, item.digit[k], limit));
    }
    if (count == 0)
        item.exists = expr_less(pool, item.column, columns);
    return item;
}

// An operand's access at the first element of an item's row, with the skew added to its offset.
static Access row_access(const Builder *b, const Item *item, int operand) {
    ExprPool *pool = b->pool;
    Access access = b->nest->operands[operand].access;
    Expr *index[MAX_RANK], *address = b->corner[operand];
    for (int k = 0; k < b->nest->rank; k++)
        index[k] = whole(b, expr_add(pool, b->origin[k], item->digit[k]), "index");
    if (is_linear(b->nest, operand)) {
        for (int k = 0; k < b->nest->rank; k++)
            address = expr_add(pool, address, expr_mul(pool, item->digit[k], step_of(b, k, operand)));
    } else {
        address = expr_add(pool, expr_substitute(pool, access.offset, index), skew_of(b, operand));
    }
    return (Access){whole(b, address, "address"), expr_substitute(pool, access.valid, index)};
}

// Where an item's row begins in shared memory, before padding.
static Expr *row_place(const Builder *b, const Item *item) {
    Expr *place = b->lead;
    for (int k = 0; k < b->nest->rank; k++)
        place = expr_add(b->pool, place, expr_mul(b->pool, item->digit[k], b->box.pitch[k]));
    return place;
}

static Expr *in_tile(const Builder *b, Expr *place) {
    return expr_named(expr_opaque(b->pool, place, 0, b->box.capacity - 1), "place");
}

static Expr *padded(const Builder *b, Expr *place) {
    place = in_tile(b, place);
    return expr_add(b->pool, place,
                    expr_times(b->pool, expr_div(b->pool, place, b->box.period), b->box.chunk));
}

// Whether the source's aligned vectors from the one at `low` to the one at `high` are inside its buffer.
static Expr *is_in_source(const Builder *b, Expr *low, Expr *high) {
    ExprPool *pool = b->pool;
    Expr *extent = whole(b, expr_from_value(pool, b->nest->operands[SRC].view->extent), NULL);
    return expr_and(pool, expr_non_negative(pool, low),
                    expr_less(pool, expr_plus(pool, high, b->box.load_width - 1), extent));
}

static Expr *tile_may_straddle_an_end(const Builder *b) {
    ExprPool *pool = b->pool;
    const NestOperand *source = &b->nest->operands[SRC];
    int width = b->box.load_width;
    Expr *zero = expr_const(pool, 0), *down = zero, *up = zero, *skew = skew_of(b, SRC);
    for (int k = 0; k < b->nest->rank; k++) {
        Expr *reach = expr_mul(pool, step_of(b, k, SRC), expr_plus(pool, b->box.extent[k], -1));
        down = expr_add(pool, down, expr_min(pool, reach, zero));
        up = expr_add(pool, up, expr_max(pool, reach, zero));
    }
    Expr *low = align_down(b, expr_add(pool, b->corner[SRC], whole(b, down, NULL)), width);
    Expr *high = align_down(b, expr_add(pool, b->corner[SRC], whole(b, up, NULL)), width);
    Expr *is_near = negation(b, is_in_source(b, expr_sub(pool, low, skew), expr_sub(pool, high, skew)));
    if (!expr_is(source->access.valid, 1)) // rows of padding may lie outside altogether
        return is_near;
    Expr *rest = expr_mod_by(pool, expr_from_value(pool, source->view->extent), width);
    return expr_and(pool, is_near, is_positive(b, expr_add(pool, skew, rest)));
}

// Loads the aligned vectors that cover each row. Those that straddle an end of the buffer are left to a
// second such phase, which `clips` them.
static void add_covering_phase(const Builder *b, bool clips) {
    ExprPool *pool = b->pool;
    int width = b->box.load_width;
    Draft *draft = add_phase(
        b, clips ? "Vectors that straddle an end of the buffer." : "Read the tile along the source's rows.",
        width);
    Phase *phase = draft->phase;
    phase->writes_shared = true;
    phase->clips = phase->is_edge = clips;
    if (clips)
        phase->when = tile_may_straddle_an_end(b);
    else if (goal_stages_async(b->goal, width))
        phase->is_async = true;
    else
        phase->batch = VECTOR_BATCH;
    Item item = deal_items(b, phase, SRC, &b->box.src,
                           divide_up(b, expr_plus(pool, b->box.src.length, width - 1), width));
    Access row = row_access(b, &item, SRC);
    Expr *column = expr_times(pool, item.column, width), *lead = expr_mod_by(pool, row.offset, width);
    Expr *vector = whole(b, expr_add(pool, align_down(b, row.offset, width), column), NULL);
    Expr *offset = expr_sub(pool, vector, skew_of(b, SRC)), *is_whole = is_in_source(b, offset, offset);
    Expr *wanted = expr_and(pool, item.exists,
                            expr_less(pool, expr_sub(pool, column, lead), run_length(b, &b->box.src)));
    wanted = expr_and(pool, wanted, clips ? negation(b, is_whole) : is_whole);
    Expr *place = padded(b, expr_add(pool, align_down(b, in_tile(b, row_place(b, &item)), width), column));
    for (int e = 0; e < width; e++) {
        phase->source_valid[e] = row.valid;
        draft->access[SRC][e] = (Access){expr_plus(pool, offset, e), expr_and(pool, wanted, row.valid)};
        draft->access[DST][e] = (Access){expr_plus(pool, place, e), wanted};
    }
    finish_phase(b, draft);
}

static void add_element_load_phase(const Builder *b) {
    ExprPool *pool = b->pool;
    Draft *draft = add_phase(b, "Read the tile in the source's order.", 1);
    Phase *phase = draft->phase;
    phase->writes_shared = true;
    phase->batch =
        (int)max64(min64(ELEMENT_BATCH, MOST_BATCHED_NODES / (b->nest->complexity + 4 * b->nest->rank)), 1);
    Item item = deal_items(b, phase, SRC, &b->box.src, expr_const(pool, 1));
    FOR_EACH_READ (operand, b->nest) {
        Access access = row_access(b, &item, operand);
        if (operand == SRC)
            phase->source_valid[0] = access.valid;
        draft->access[operand][0] = (Access){access.offset, expr_and(pool, access.valid, item.exists)};
    }
    draft->access[DST][0] = (Access){padded(b, row_place(b, &item)), item.exists};
    finish_phase(b, draft);
}

// The places in shared memory of `count` neighbours in a row of the destination, from `position` on, if its
// run has no more than `axes` axes. Moving on along the run is a step of the first axis, and a correction
// each time that the axes below some other wrap around. Only the first element needs a true division to count
// those.
static void find_places(const Builder *b, const Item *item, Expr *position, int count, int axes,
                        Expr **places) {
    ExprPool *pool = b->pool;
    const Box *box = &b->box;
    Expr *first = expr_add(pool, row_place(b, item), expr_mul(pool, position, box->pitch[0])),
         *inner = expr_const(pool, 1);
    for (int e = 0; e < count; e++)
        places[e] = expr_times(pool, box->pitch[0], e);
    for (int k = 1; k < axes; k++) {
        inner = expr_opaque(pool, expr_mul(pool, inner, box->dst.along[k - 1]), 1, box->most_elements);
        Expr *wrap = expr_sub(pool, box->pitch[k], expr_mul(pool, box->dst.along[k - 1], box->pitch[k - 1]));
        wrap = expr_opaque(pool, expr_mul(pool, box->dst.in_run[k], wrap), -2 * (int64_t)box->capacity,
                           box->capacity);
        first = expr_add(pool, first, expr_mul(pool, expr_div(pool, position, inner), wrap));
        Expr *reciprocal = expr_div(pool, expr_plus(pool, inner, (1 << CARRY_BITS) - 1), inner);
        reciprocal = expr_opaque(pool, expr_mul(pool, box->dst.in_run[k], reciprocal), 0, 1 << CARRY_BITS);
        Expr *fraction = expr_mul(pool, expr_mod(pool, position, inner), reciprocal);
        fraction = expr_named(expr_opaque(pool, fraction, 0, (1 << CARRY_BITS) - 1), "fraction");
        for (int e = 1; e < count; e++) {
            Expr *carry =
                expr_div_by(pool, expr_add(pool, fraction, expr_times(pool, reciprocal, e)), 1 << CARRY_BITS);
            places[e] = expr_add(pool, places[e], expr_mul(pool, carry, wrap));
        }
    }
    first = in_tile(b, first);
    for (int e = 0; e < count; e++)
        places[e] = padded(b, expr_add(pool, first, places[e]));
}

// Stores a phase's elements from `position` of the item's row on, which is at `address`.
static void store_elements(const Builder *b, Draft *draft, const Item *item, Expr *position, Access address,
                           int axes) {
    ExprPool *pool = b->pool;
    Phase *phase = draft->phase;
    Expr *places[VECTOR_BYTES], *zero = expr_const(pool, 0);
    phase->reads_shared = goal_reads(b->goal);
    find_places(b, item, expr_opaque(pool, position, 0, b->box.most_elements), phase->element_count, axes,
                places);
    for (int e = 0; e < phase->element_count; e++) {
        Expr *offset = expr_plus(pool, expr_sub(pool, address.offset, skew_of(b, DST)), e);
        draft->access[DST][e] = (Access){offset, address.valid};
        draft->access[SRC][e] =
            phase->reads_shared ? (Access){places[e], address.valid} : (Access){zero, zero};
        phase->source_valid[e] = expr_const(pool, phase->reads_shared);
    }
    finish_phase(b, draft);
}

// The elements of a row before its first aligned vector.
static Expr *head_of(const Builder *b, Access row) {
    return expr_named(expr_mod_by(b->pool, expr_times(b->pool, row.offset, -1), b->box.store_width), "head");
}

// Stores each row's aligned vectors, for launches whose run has from `fewest` to `most` axes.
static void add_store_phase(const Builder *b, int fewest, int most) {
    ExprPool *pool = b->pool;
    Runs runs = b->box.dst;
    int width = b->box.store_width;
    Expr *when = fewest > 1 ? is_positive(b, runs.in_run[fewest - 1]) : expr_const(pool, 1);
    if (most < runs.axes)
        when = expr_and(pool, when, negation(b, runs.in_run[most]));
    if (expr_is(when, 0))
        return;
    for (int k = 0; k < fewest && k < runs.axes; k++)
        runs.across[k] = expr_const(pool, 1);
    Draft *draft = add_phase(b, "Write it along the destination's rows.", width);
    draft->phase->when = when;
    Item item = deal_items(b, draft->phase, DST, &runs, expr_div_by(pool, runs.length, width));
    Access row = row_access(b, &item, DST);
    Expr *column = expr_times(pool, item.column, width), *position = expr_add(pool, head_of(b, row), column);
    Expr *is_whole = expr_less(pool, expr_plus(pool, position, width - 1), run_length(b, &runs));
    Access vector = {expr_add(pool, align_down(b, expr_plus(pool, row.offset, width - 1), width), column),
                     expr_and(pool, expr_and(pool, item.exists, is_whole), row.valid)};
    store_elements(b, draft, &item, position, vector, most);
}

static Expr *rows_may_have_edges(const Builder *b) {
    ExprPool *pool = b->pool;
    const Nest *nest = b->nest;
    int width = b->box.store_width;
    if (!is_linear(nest, DST) && nest_row_alignment(nest, DST, b->box.dst.axes) % width)
        return expr_const(pool, 1);
    Expr *rests = expr_const(pool, 0);
    for (int k = 0; k < nest->rank; k++)
        if (nest->axes[k].step[DST])
            rests = expr_add(pool, rests,
                             expr_mul(pool, is_positive(b, expr_plus(pool, b->box.dst.across[k], -1)),
                                      expr_mod_by(pool, nest->axes[k].step[DST], width)));
    rests = expr_add(pool, whole(b, rests, NULL), expr_mod_by(pool, b->corner[DST], width));
    return is_positive(b, expr_add(pool, rests, expr_mod_by(pool, run_length(b, &b->box.dst), width)));
}

static void add_edge_phase(const Builder *b) {
    ExprPool *pool = b->pool;
    const Runs *runs = &b->box.dst;
    int width = b->box.store_width;
    Draft *draft = add_phase(b, "Each row's elements before and after its whole vectors.", 1);
    draft->phase->is_edge = true;
    draft->phase->when = rows_may_have_edges(b);
    Item item =
        deal_items(b, draft->phase, DST, runs, expr_min(pool, runs->length, expr_const(pool, 2 * width - 2)));
    Access row = row_access(b, &item, DST);
    Expr *head = head_of(b, row), *length = run_length(b, runs);
    Expr *body = align_down(b, expr_max(pool, expr_sub(pool, length, head), expr_const(pool, 0)), width);
    Expr *is_tail = expr_non_negative(pool, expr_sub(pool, item.column, head));
    Expr *position = whole(b, expr_add(pool, item.column, expr_mul(pool, is_tail, body)), "position");
    Expr *wanted = expr_and(pool, item.exists, expr_less(pool, position, length));
    store_elements(b, draft, &item, position,
                   (Access){expr_add(pool, row.offset, position), expr_and(pool, wanted, row.valid)},
                   runs->axes);
}

Route *elastic_route(const Goal *goal) {
    const Nest *nest = goal->nest;
    Route *route = ARENA_NEW(nest->pool->arena, Route, 1);
    Builder b = {goal, nest, nest->pool, route, .box = box_for(goal)};
    *route = (Route){
        .goal = *goal,
        .plan = {&route->goal, .is_elastic = true, .staged = goal_reads(goal), .threads = goal->threads},
        .shares_lines = true, // for most lengths
        .shared_bytes = b.box.shared_bytes};
    place_tile(&b);
    find_corners(&b);
    if (goal_reads(goal) && b.box.load_width > 1) {
        add_covering_phase(&b, false);
        add_covering_phase(&b, true);
    } else if (goal_reads(goal)) {
        add_element_load_phase(&b);
    }
    // Most runs have one axis or two, and those are spared the arithmetic for more.
    int axes = b.box.dst.axes;
    add_store_phase(&b, 1, 1);
    if (axes >= 2)
        add_store_phase(&b, 2, 2);
    if (axes >= 3)
        add_store_phase(&b, 3, axes);
    if (axes > 0)
        add_edge_phase(&b);
    return route;
}
