#include "jit/formula/spread.h"

#include "protocol/base/integers.h"

uint32_t braid_strands_of(const Braid *braid, uint64_t axes) {
    uint32_t strands = 0;
    for (int s = 0; s < braid->count; s++)
        strands |= (uint32_t)((braid->strands[s].mask & axes) != 0) << s;
    return strands;
}

uint64_t braid_axes_of(const Braid *braid, uint32_t strands) {
    uint64_t axes = 0;
    for (int s = 0; s < braid->count; s++)
        axes |= strands >> s & 1 ? braid->strands[s].mask : 0;
    return axes;
}

static bool separates(uint64_t axes, uint64_t pair) {
    return (axes & pair) != 0 && (axes & pair) != pair;
}

bool axes_can_fuse(const Sweep *sweep, int a, int b) {
    uint64_t pair = bit(a) | bit(b);
    bool is_split = separates(sweep->owned, pair);
    for (int i = 0; i < sweep->reduction_count; i++)
        is_split |= separates(sweep->reductions[i]->over, pair);
    for (int i = 0; sweep->rivals && i < sweep->node_count; i++)
        is_split |= separates(sweep->facts[sweep->nodes[i]->id].rivals, pair);
    for (int s = 0; s < sweep->store_count; s++) {
        const Store *store = sweep->stores[s];
        if (sweep->owned & pair || store->combine != COMBINE_SET)
            is_split |= separates(store->axes, pair);
        if (store->combine != COMBINE_SET)
            is_split |= separates(sweep->graph->operands[store->operand].axes, pair);
    }
    return !is_split;
}

int spread_threads(const Spread *spread) {
    int64_t threads = 1;
    for (int s = 0; s < spread->braid->count; s++)
        threads = min64(threads * spread->digits[s].lanes * spread->digits[s].waves, INT32_MAX);
    return (int)threads;
}

int spread_slots(const Spread *spread, uint32_t strands) {
    int64_t slots = 1;
    for (int s = 0; s < spread->braid->count; s++)
        if (strands >> s & 1)
            slots = min64(slots * digits_slots(spread->digits[s]), INT32_MAX);
    return (int)slots;
}

uint32_t spread_looped(const Spread *spread) {
    uint32_t looped = 0;
    for (int s = 0; s < spread->braid->count; s++) {
        const Strand *strand = &spread->braid->strands[s];
        looped |= (uint32_t)(strand->is_owned && strand->longest > digits_extent(spread->digits[s])) << s;
    }
    return looped;
}

int spread_thread_bits(const Spread *spread, uint32_t strands) {
    int bits = 0, place = 1;
    for (int is_wave = 0; is_wave < 2; is_wave++)
        for (int s = 0; s < spread->braid->count; s++) {
            int count = is_wave ? spread->digits[s].waves : spread->digits[s].lanes;
            bits |= strands >> s & 1 ? (count - 1) * place : 0;
            place *= count;
        }
    return bits;
}

// The fewest threads that hold the row. A row that takes several turns has them all.
Expr *spread_team(const Spread *spread) {
    const Braid *braid = spread->braid;
    ExprPool *pool = braid->sweep->pool;
    int threads = spread_threads(spread), slots = digits_slots(spread->digits[braid->row]);
    Expr *team = expr_const(pool, 1);
    for (int size = 1; size < threads; size *= 2) {
        Expr *is_too_few =
            expr_less(pool, expr_const(pool, (int64_t)size * slots), braid->strands[braid->row].length);
        team = expr_add(pool, team, expr_times(pool, is_too_few, size));
    }
    return expr_power_of_two(pool, team, 1, threads);
}

Expr *spread_stretch(const Spread *spread, int strand) {
    ExprPool *pool = spread->braid->sweep->pool;
    if (!spread->braid->has_teams || strand != spread->braid->taker)
        return expr_const(pool, 1);
    return expr_div(pool, expr_const(pool, spread_threads(spread)), spread_team(spread));
}

Expr *spread_steps(const Spread *spread, int strand) {
    ExprPool *pool = spread->braid->sweep->pool;
    Expr *length = spread->braid->strands[strand].length, *stretch = spread_stretch(spread, strand);
    int extent = digits_extent(spread->digits[strand]);
    Expr *steps = expr_div_by(pool, expr_plus(pool, length, extent - 1), extent);
    return expr_is(stretch, 1) ? steps
                               : expr_div(pool, expr_add(pool, steps, expr_plus(pool, stretch, -1)), stretch);
}

static Expr *all_tiles(const Spread *spread) {
    ExprPool *pool = spread->braid->sweep->pool;
    Expr *tiles = expr_const(pool, 1);
    for (int s = 0; s < spread->braid->count; s++)
        if (!spread->braid->strands[s].is_owned)
            tiles = expr_mul(pool, tiles, spread_steps(spread, s));
    return tiles;
}

static int64_t most_tiles(const Spread *spread) {
    int64_t deepest = 1;
    for (int s = 0; s < spread->braid->count; s++)
        deepest = max64(deepest, spread->braid->strands[s].is_owned ? 1 : spread->digits[s].depth);
    return INT32_MAX / (spread_threads(spread) * deepest);
}

Expr *spread_tiles(const Spread *spread) {
    const Sweep *sweep = spread->braid->sweep;
    return sweep->beliefs ? expr_opaque(sweep->pool, all_tiles(spread), 0, most_tiles(spread))
                          : all_tiles(spread);
}

Expr *spread_serves(const Spread *spread) {
    const Braid *braid = spread->braid;
    ExprPool *pool = braid->sweep->pool;
    Expr *serves = expr_const(pool, 1);
    if (braid->sweep->beliefs)
        serves = expr_less(pool, all_tiles(spread), expr_const(pool, most_tiles(spread) + 1));
    for (const Strand *strand = braid->strands; strand < braid->strands + braid->count; strand++)
        if (strand->length->high > strand->longest)
            serves = expr_and(pool, serves,
                              expr_less(pool, strand->length, expr_const(pool, strand->longest + 1)));
    return serves;
}

bool strand_can_take_teams(const Braid *braid, int strand) {
    const Sweep *sweep = braid->sweep;
    uint64_t combined = sweep->owned;
    for (int s = 0; s < sweep->store_count; s++)
        if (sweep->stores[s]->combine != COMBINE_SET)
            combined |= sweep->stores[s]->axes & ~sweep->graph->operands[sweep->stores[s]->operand].axes;
    return !(braid->strands[strand].mask & combined);
}

int spread_widest(const Spread *spread, const View *view) {
    int promised = DTYPES[view->dtype].alignment;
    if (view->has_parts)
        return WIDEST_BYTES;
    if (spread->any_pointer)
        return promised;
    return (int)max64(promised, gcd(WIDEST_BYTES, spread->braid->sweep->request->buffers[view->buffer].skew));
}

int stream_widest(const Spread *spread, const Stream *stream, const Chip *chip) {
    const DtypeInfo *type = &DTYPES[stream->view->dtype];
    int widest = spread_widest(spread, stream->view);
    if (stream->combine == COMBINE_SET)
        return widest;
    bool is_wide = stream->combine == COMBINE_ADD && type->kind == KIND_FLOAT && type->size <= 4;
    return is_wide ? (int)max64(type->size, min64(widest, chip->atomic_bytes)) : type->size;
}

// The source must suit waves of any size, whichever the plan was made for.
int spread_scratch_bytes(const Spread *spread, uint32_t strands, int values, int size) {
    int bits = spread_thread_bits(spread, strands);
    if (bits < NARROWEST_WAVE)
        return 0;
    return values * size * (spread_threads(spread) >> __builtin_popcount((unsigned)bits % NARROWEST_WAVE));
}

static int scratch_for(const Spread *spread, uint64_t over, uint64_t kept, bool is_f32) {
    const Braid *braid = spread->braid;
    int values = spread_slots(spread, braid_strands_of(braid, kept));
    return spread_scratch_bytes(spread, braid_strands_of(braid, over), values, is_f32 ? 4 : 8);
}

int spread_most_scratch(const Spread *spread) {
    const Sweep *sweep = spread->braid->sweep;
    int64_t most = 0;
    for (int i = 0; i < sweep->reduction_count; i++) {
        const Node *node = sweep->reductions[i];
        most = max64(most, scratch_for(spread, node->over, node->axes, node->type == TYPE_F32));
    }
    for (int s = 0; s < sweep->store_count; s++) {
        const Store *store = sweep->stores[s];
        uint64_t kept = sweep->graph->operands[store->operand].axes;
        if (store->combine != COMBINE_SET)
            most =
                max64(most, scratch_for(spread, store->axes & ~kept, kept, store->value->dtype == DTYPE_F32));
    }
    return (int)round_up(most, WIDEST_BYTES);
}

int spread_most_shared(const Spread *spread) {
    const Braid *braid = spread->braid;
    int64_t bytes = spread_most_scratch(spread);
    for (uint64_t staged = spread->staged; staged; staged &= staged - 1) {
        const Stream *stream = &braid->sweep->streams[__builtin_ctzll(staged)];
        int64_t tile = DTYPES[stream->view->dtype].size;
        for (int s = 0; s < braid->count; s++)
            tile *= braid->strands[s].mask & stream->axes ? digits_extent(spread->digits[s]) : 1;
        bytes += stream->count * round_up(tile + tile / LEAST_PERIOD_PER_GAP, WIDEST_BYTES);
    }
    return (int)min64(bytes, INT32_MAX);
}

static bool must_wait(const Braid *braid, int strand, uint32_t unordered) {
    const Sweep *sweep = braid->sweep;
    for (int i = 0; sweep->works_in_place && i < sweep->reduction_count; i++) {
        const Node *node = sweep->reductions[i];
        if (node->over & braid->strands[strand].mask && sweep->facts[node->id].reads_in_place &&
            braid_strands_of(braid, node->axes) & unordered)
            return true;
    }
    for (int i = 0; sweep->rivals && i < sweep->node_count; i++) {
        const Node *node = sweep->nodes[i];
        if (sweep->facts[node->id].rivals & braid->strands[strand].mask &&
            braid_strands_of(braid, node->axes) & unordered)
            return true;
    }
    return false;
}

int spread_loop_order(const Spread *spread, int order[MOST_STRANDS]) {
    int count = 0;
    for (uint32_t unordered = spread_looped(spread); unordered; count++) {
        int s = spread->braid->count - 1;
        while (s >= 0 && (!(unordered >> s & 1) || must_wait(spread->braid, s, unordered)))
            s--;
        if (s < 0)
            return -1;
        order[count] = s;
        unordered &= ~(1U << s);
    }
    return count;
}

bool spread_is_sound(const Spread *spread) {
    const Braid *braid = spread->braid;
    int threads = spread_threads(spread), order[MOST_STRANDS];
    bool is_sound = is_power_of_two(threads) && threads >= WIDEST_WAVE && threads <= MOST_THREADS &&
                    spread_slots(spread, UINT32_MAX) <= MOST_SLOTS &&
                    !(spread->staged && spread_looped(spread)) &&
                    braid_axes_of(braid, UINT32_MAX) == braid->sweep->axes;
    for (int s = 0; s < braid->count; s++)
        is_sound &= digits_slots(spread->digits[s]) > 0 &&
                    braid->strands[s].is_owned == ((braid->strands[s].mask & braid->sweep->owned) != 0);
    for (uint64_t staged = spread->staged; staged; staged &= staged - 1)
        is_sound &= braid->sweep->streams[__builtin_ctzll(staged)].can_be_staged;
    if (braid->has_teams)
        is_sound &= !spread->staged && braid->strands[braid->row].is_owned &&
                    spread_thread_bits(spread, 1U << braid->row) == threads - 1 &&
                    strand_can_take_teams(braid, braid->taker);
    return is_sound && spread_loop_order(spread, order) >= 0;
}

const char *spread_text(const Spread *spread) {
    const Braid *braid = spread->braid;
    Text text = {.arena = braid->sweep->pool->arena};
    text_printf(&text, "%s", spread->staged ? "tile" : braid->has_teams ? "teams" : "registers");
    for (int s = 0; s < braid->count; s++) {
        Digits digits = spread->digits[s];
        text_printf(&text, " ");
        for (int i = 0; i < braid->strands[s].count; i++)
            text_printf(&text, "i%d", braid->strands[s].axes[i]);
        text_printf(&text, "=%dx%dx%dx%d", digits.width, digits.lanes, digits.waves, digits.depth);
    }
    for (int i = 0; i < 64; i++)
        if (spread->staged & bit(i))
            text_printf(&text, "%s%d", spread->staged & (bit(i) - 1) ? "," : " staged=", i);
    return text.data;
}
