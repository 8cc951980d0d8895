// Prints a spread: its loops, and in each the values and then the stores. Stores with fewer axes come first,
// so whatever else needs an element has read it before a store in place overwrites it.
#include "jit/emit/formula/thread.h"

#include "jit/formula/index.h"
#include "protocol/base/integers.h"

static const Store *store_of(const Sweep *sweep, const Stream *stream, int member) {
    return &sweep->graph->stores[stream->members[member]];
}

static Expr *is_zero(ExprPool *pool, Expr *e) {
    return expr_non_negative(pool, expr_times(pool, e, -1));
}

// Of all the slots that hold a store's point, the one at index 0 of the axes that it lacks makes the store.
// A staged tile has no place along a strand that the store lacks: it holds the values of the first.
static Expr *is_owner(const Frame *frame, const Store *store, int slot) {
    const Thread *thread = frame->thread;
    ExprPool *pool = thread->pool;
    Expr *owns = expr_const(pool, 1);
    for (int s = 0; s < thread->braid->count; s++) {
        uint64_t mask = thread->braid->strands[s].mask;
        Expr *place = frame->places[s] ? frame->places[s][slot] : expr_const(pool, 0);
        if (!(mask & store->axes))
            owns = expr_and(pool, owns, is_zero(pool, expr_add(pool, thread->origins[s], place)));
        for (uint64_t lacked = mask & store->axes ? mask & ~store->axes : 0; lacked; lacked &= lacked - 1)
            owns = expr_and(pool, owns, is_zero(pool, frame->points[slot][__builtin_ctzll(lacked)]));
    }
    return owns;
}

static Expr *condition_of(Frame *frame, const Store *store, int slot) {
    Thread *thread = frame->thread;
    if (!store->condition)
        return expr_const(thread->pool, 1);
    return local_condition(&thread->locals, frame_values(frame, store->condition)[slot]);
}

static Local *recode(Locals *locals, NodeOp op, NodeType type, Dtype dtype, Local *a) {
    return local_like(locals, &(Node){.op = op, .type = type, .dtype = dtype}, a, NULL, NULL);
}

// A u64 is read as an i64, and with its top bit flipped it keeps its order.
static Local *in_signed_order(Locals *locals, const Store *store, Local *number) {
    bool flips = store->value->dtype == DTYPE_U64 && store->combine != COMBINE_ADD;
    return flips ? local_op(locals, NODE_XOR, number, local_integer(locals, INT64_MIN)) : number;
}

// The block combines its terms for one element first, and one thread takes the result to memory.
static Local **combine_in_block(Frame *frame, const Store *store, Local *const *elements, uint32_t strands) {
    static const NodeOp OPS[] = {
        [COMBINE_ADD] = NODE_ADD, [COMBINE_MAX] = NODE_MAX, [COMBINE_MIN] = NODE_MIN};
    Thread *thread = frame->thread;
    Locals *locals = &thread->locals;
    Dtype dtype = store->value->dtype;
    NodeType type = dtype_is_integer(dtype) ? TYPE_INTEGER : dtype == DTYPE_F64 ? TYPE_F64 : TYPE_F32;
    Reduction reduction = {.op = OPS[store->combine],
                           .terms = ARENA_NEW(thread->pool->arena, Local *, frame->count),
                           .counts = ARENA_NEW(thread->pool->arena, Expr *, frame->count),
                           .strands = strands,
                           .kept = frame_strands(frame, store->axes) & ~strands};
    for (int slot = 0; slot < frame->count; slot++) {
        reduction.terms[slot] =
            in_signed_order(locals, store, recode(locals, NODE_DECODE, type, 0, elements[slot]));
        reduction.counts[slot] =
            expr_and(thread->pool, frame_is_inside(frame, slot, strands), condition_of(frame, store, slot));
    }
    reduction.identity = identity_of(locals, reduction.op, reduction.terms[0]);
    Local **totals = reduce_terms(frame, &reduction);
    for (int slot = 0; slot < frame->count; slot++)
        totals[slot] =
            recode(locals, NODE_ENCODE, TYPE_ELEMENT, dtype, in_signed_order(locals, store, totals[slot]));
    return totals;
}

// A real sum of no terms is -0. Adding that changes no number, but an atomic may flush a subnormal one or
// quiet a NaN, so it is left out wherever a sum may have no terms.
static Expr *is_worth_adding(Frame *frame, const Store *store, uint32_t combined, Local *total) {
    Thread *thread = frame->thread;
    Locals *locals = &thread->locals;
    Dtype dtype = store->value->dtype;
    bool may_be_empty = store->condition;
    for (uint32_t rest = combined & ~thread->looped; rest; rest &= rest - 1) {
        const Strand *strand = &thread->braid->strands[__builtin_ctz(rest)];
        may_be_empty |= strand->is_owned && strand->length->low < 1;
    }
    if (!may_be_empty || store->combine != COMBINE_ADD || dtype_is_integer(dtype))
        return expr_const(thread->pool, 1);
    NodeType type = dtype == DTYPE_F64 ? TYPE_F64 : TYPE_F32;
    Local *sum = recode(locals, NODE_DECODE, type, 0, total);
    return local_condition(
        locals, local_named(locals, (Local){.type = TYPE_INTEGER, .high = 1},
                            FORMAT(locals, "(reinterpret<u%d>(%s) != 1ull << %d)", 8 * local_size(sum),
                                   local_text(locals, sum), 8 * local_size(sum) - 1)));
}

static int touches_of(Frame *frame, const Store *store, Local **values, Touch *touches) {
    ExprPool *pool = frame->thread->pool;
    uint32_t strands = frame_strands(frame, store->axes), combined = 0;
    if (store->combine != COMBINE_SET)
        combined =
            strands & ~frame_strands(frame, frame->thread->sweep->graph->operands[store->operand].axes);
    if (combined)
        values = combine_in_block(frame, store, values, combined);
    const int *leaders = frame_leaders(frame, strands & ~combined);
    const Site *sites = frame_sites(frame, store->operand);
    int count = 0;
    for (int slot = 0; slot < frame->count; slot++) {
        if (leaders[slot] != slot)
            continue;
        Expr *runs =
            expr_and(pool, frame_is_inside(frame, slot, strands & ~combined), is_owner(frame, store, slot));
        for (uint32_t rest = combined; rest; rest &= rest - 1)
            runs = expr_and(pool, runs, is_zero(pool, frame->places[__builtin_ctz(rest)][slot]));
        runs = expr_and(pool, runs,
                        combined ? is_worth_adding(frame, store, combined, values[slot])
                                 : condition_of(frame, store, slot));
        touches[count] = (Touch){sites[slot], NULL, values[slot]};
        touches[count++].site.valid = expr_and(pool, sites[slot].valid, runs);
    }
    return count;
}

// A stream's stores, ready to be made.
typedef struct {
    const Stream *stream;
    Touch *touches;
    int count;
} Pending;

// With no `values` they are the frame's own.
static Pending prepare_stream(Frame *frame, const Stream *stream, Local **const *values) {
    Pending pending = {stream, ARENA_NEW(frame->thread->pool->arena, Touch, stream->count * frame->count), 0};
    for (int m = 0; m < stream->count; m++) {
        const Store *store = store_of(frame->thread->sweep, stream, m);
        pending.count += touches_of(frame, store, values ? values[m] : frame_values(frame, store->value),
                                    pending.touches + pending.count);
    }
    return pending;
}

static void make_stores(Thread *thread, Pending pending) {
    Memory memory = memory_of_view(thread, pending.stream->view);
    memory.widest = stream_widest(thread->spread, pending.stream, thread->chip);
    memory_store(&thread->locals, &memory, pending.touches, pending.count, pending.stream->combine);
    note_access(thread, pending.stream->view, &memory, true);
}

void store_stream(Frame *frame, const Stream *stream, Local **const *values) {
    make_stores(frame->thread, prepare_stream(frame, stream, values));
}

static bool is_staged(const Thread *thread, const Stream *stream) {
    return spread_stages(thread->spread, (int)(stream - thread->sweep->streams));
}

static void prepare_stores(Frame *frame, const Stream *const *streams, int count) {
    const Sweep *sweep = frame->thread->sweep;
    const Node **roots = NULL, *inputs[MAX_RANK + 2];
    int root_count = 0;
    for (int i = 0; i < count; i++)
        for (int m = 0; m < streams[i]->count; m++) {
            int end = store_inputs(sweep->graph, store_of(sweep, streams[i], m), inputs);
            for (int k = is_staged(frame->thread, streams[i]) ? end - 1 : 0; k < end; k++)
                *ARENA_PUSH(sweep->pool->arena, roots, root_count) = inputs[k];
        }
    frame_prepare(frame, roots, root_count, 0);
}

static uint32_t loops_left(const Frame *frame, const Stream *stream) {
    return frame_strands(frame, store_of(frame->thread->sweep, stream, 0)->axes) & frame->unbound;
}

// The terms of atomics are combined first, which frees their registers. The atomics themselves may have to
// wait for memory, so they come last.
static void store_here(Frame *frame, const Stream *const *streams, int count) {
    Thread *thread = frame->thread;
    Stage *stages[64];
    Pending *atomics = ARENA_NEW(thread->pool->arena, Pending, count);
    int stage_count = 0, atomic_count = 0;
    for (int i = 0; i < count; i++)
        if (!loops_left(frame, streams[i]) && streams[i]->combine != COMBINE_SET)
            atomics[atomic_count++] = prepare_stream(frame, streams[i], NULL);
    if (thread->sweep->rivals)
        print_line(thread->printer, "barrier(); // other threads read what this one overwrites");
    else if (thread->sweep->works_in_place)
        print_line(thread->printer, "keep_order();");
    for (int i = 0; i < count; i++)
        if (!loops_left(frame, streams[i]) && !is_staged(thread, streams[i]) &&
            streams[i]->combine == COMBINE_SET)
            store_stream(frame, streams[i], NULL);
    for (int i = 0; i < count; i++)
        if (is_staged(thread, streams[i]))
            stages[stage_count++] = stage_results(frame, streams[i]);
    if (stage_count)
        print_line(thread->printer, "barrier();");
    for (int i = 0; i < stage_count; i++)
        stage_flush(stages[i]);
    for (int i = 0; i < atomic_count; i++)
        make_stores(thread, atomics[i]);
}

static void emit_level(Frame *frame, const Stream *const *streams, int count) {
    Thread *thread = frame->thread;
    prepare_stores(frame, streams, count);
    store_here(frame, streams, count);
    const Stream **inner = ARENA_NEW(thread->pool->arena, const Stream *, count);
    for (int i = thread->loop_count; i--;) {
        uint32_t own = 1U << thread->loop_order[i], outer = 0;
        for (int j = 0; j < i; j++)
            outer |= 1U << thread->loop_order[j];
        int inner_count = 0;
        for (int j = 0; j < count; j++)
            if ((loops_left(frame, streams[j]) & (own | outer)) == own)
                inner[inner_count++] = streams[j];
        if (inner_count) {
            emit_level(frame_open_loop(frame, thread->loop_order[i]), inner, inner_count);
            print_close(thread->printer);
        }
    }
}

static void find_origins(Thread *thread) {
    ExprPool *pool = thread->pool;
    int64_t most = spread_tiles(thread->spread)->high;
    Expr *rest = expr_index(pool, INDEX_TILE, most);
    int last = thread->braid->count - 1;
    while (last > 0 &&
           (thread->braid->strands[last].is_owned || expr_is(spread_steps(thread->spread, last), 1)))
        last--;
    for (int s = 0; s < thread->braid->count; s++) {
        Expr *tiles =
            thread->braid->strands[s].is_owned ? expr_const(pool, 1) : spread_steps(thread->spread, s);
        if (thread->sweep->beliefs)
            tiles = expr_opaque(pool, tiles, 1, most);
        Expr *digit = s == last && !expr_is(tiles, 1) ? rest : expr_mod(pool, rest, tiles);
        digit = expr_mul(pool, digit, spread_stretch(thread->spread, s));
        thread->origins[s] = expr_times(pool, digit, digits_extent(thread->spread->digits[s]));
        rest = expr_div(pool, rest, tiles);
    }
}

void emit_spread(Printer *printer, Library *library, const Chip *chip, const Spread *spread, bool repeats,
                 Needs *needs) {
    const Sweep *sweep = spread->braid->sweep;
    ExprPool *pool = sweep->pool;
    Thread thread = {.locals = {.printer = printer, .library = library},
                     .printer = printer,
                     .pool = pool,
                     .chip = chip,
                     .sweep = sweep,
                     .braid = spread->braid,
                     .spread = spread,
                     .number = expr_index(pool, INDEX_THREAD, spread_threads(spread)),
                     .team = spread->braid->has_teams ? spread_team(spread) : NULL,
                     .looped = spread_looped(spread),
                     .tile_bytes = spread_most_scratch(spread),
                     .scratch_is_busy = repeats,
                     .needs = needs};
    thread.loop_count = spread_loop_order(spread, thread.loop_order);
    ARENA_ASSERT(pool->arena, thread.loop_count >= 0 && spread_is_sound(spread));
    expr_assume(pool, sweep->assumed);
    find_origins(&thread);
    const Stream **streams = ARENA_NEW(pool->arena, const Stream *, sweep->stream_count);
    int count = 0;
    for (int i = 0; i < sweep->stream_count; i++)
        if (sweep->streams[i].is_written)
            streams[count++] = &sweep->streams[i];
    emit_level(frame_of_thread(&thread), streams, count);
    if (spread->staged && repeats)
        print_line(printer, "barrier(); // before the next tile replaces this one");
    expr_assume(pool, NULL);
}
