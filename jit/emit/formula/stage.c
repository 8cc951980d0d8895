// Stages a stream through shared memory. The tile lies there in the order that the stream has in its buffer,
// so that the block moves it to or from there in whole vectors, neighbouring lanes taking neighbouring ones.
// Gaps in the tile keep the spread's own accesses off each other's banks.
#include "jit/emit/formula/thread.h"

#include "jit/formula/layout.h"
#include "protocol/base/integers.h"

struct Stage {
    const Stream *stream;
    Frame *mover;
    Memory *tiles;                  // by member
    int count, order[MOST_STRANDS]; // the stream's strands, fastest first
    int period, gap;                // after each `period` elements, `gap` are left out
    Expr **flat;                    // by slot of the mover: its element's number in the tile
    Expr **exists;
};

static int extent_of(const Thread *thread, int strand) {
    return digits_extent(thread->spread->digits[strand]);
}

static Expr *flat_index(const Stage *stage, const Frame *frame, int slot) {
    ExprPool *pool = frame->thread->pool;
    Expr *flat = expr_const(pool, 0);
    for (int i = stage->count; i--;)
        flat = expr_add(pool, expr_times(pool, flat, extent_of(frame->thread, stage->order[i])),
                        frame->places[stage->order[i]][slot]);
    return flat;
}

// The cycles that shared memory takes for one access of `bytes` by each lane, at these elements.
static int bank_cycles(const Chip *chip, const Stage *stage, const int64_t *elements, int bytes) {
    enum { MOST_BANKS = 64 };
    int together = (int)min64(chip->wave, chip->banks * chip->bank_bytes / max64(bytes, chip->bank_bytes));
    int cycles = 0;
    for (int first = 0; first < chip->wave; first += together) {
        int64_t words[MOST_BANKS];
        int in_bank[MOST_BANKS] = {0}, worst = 0;
        for (int i = 0; i < together; i++) {
            int64_t element = elements[first + i] + elements[first + i] / stage->period * stage->gap;
            words[i] = element * stage->tiles->bits / 8 / chip->bank_bytes;
            bool is_new = true;
            for (int j = 0; j < i; j++)
                is_new &= words[j] != words[i];
            worst = (int)max64(worst, in_bank[words[i] % chip->banks] += is_new);
        }
        cycles += worst;
    }
    return cycles;
}

static void choose_gaps(Stage *stage, const Frame *frame, int elements, int width, int own) {
    const Thread *thread = frame->thread;
    int size = stage->tiles->bits / 8;
    int64_t held[WIDEST_WAVE], moved[WIDEST_WAVE];
    Expr *flat = flat_index(stage, frame, 0);
    for (int lane = 0; lane < thread->chip->wave; lane++) {
        expr_begin_walk(thread->pool);
        held[lane] = expr_evaluate(thread->pool, flat, &(Point){.indices = {[INDEX_THREAD] = lane}});
        moved[lane] = (int64_t)lane * width;
    }
    Stage trial = *stage;
    int64_t least = INT64_MAX, unit = max64(max64(own, width), ceil_div(thread->chip->bank_bytes, size));
    for (trial.gap = 0; trial.gap * size <= 4 * WIDEST_BYTES; trial.gap = (int)max64(unit, 2L * trial.gap))
        for (trial.period = elements; trial.period >= max64(1, (int64_t)LEAST_PERIOD_PER_GAP * trial.gap);
             trial.period--) {
            if (elements % trial.period || (trial.gap && trial.period % unit))
                continue;
            int64_t cycles = (int64_t)bank_cycles(thread->chip, &trial, held, own * size) * width +
                             (int64_t)bank_cycles(thread->chip, &trial, moved, width * size) * own;
            if (cycles < least) {
                least = cycles;
                stage->period = trial.period;
                stage->gap = trial.gap;
            }
            if (!trial.gap)
                break;
        }
}

static void make_mover(Stage *stage, Thread *thread, int elements, int width) {
    ExprPool *pool = thread->pool;
    int threads = spread_threads(thread->spread), slots = (int)ceil_div(elements / width, threads) * width;
    Expr **places[MOST_STRANDS] = {0};
    stage->flat = ARENA_NEW(pool->arena, Expr *, slots);
    stage->exists = ARENA_NEW(pool->arena, Expr *, slots);
    for (int i = 0; i < stage->count; i++)
        places[stage->order[i]] = ARENA_NEW(pool->arena, Expr *, slots);
    for (int slot = 0; slot < slots; slot++) {
        Expr *vector = expr_plus(pool, thread->number, (int64_t)slot / width * threads);
        stage->exists[slot] = expr_less(pool, vector, expr_const(pool, elements / width));
        // Kept within the tile, its digits add up to an offset again.
        vector = expr_min(pool, vector, expr_const(pool, elements / width - 1));
        Expr *rest = stage->flat[slot] = expr_plus(pool, expr_times(pool, vector, width), slot % width);
        for (int i = 0; i < stage->count; i++) {
            int extent = extent_of(thread, stage->order[i]);
            places[stage->order[i]][slot] = i + 1 < stage->count ? expr_mod_by(pool, rest, extent) : rest;
            rest = expr_div_by(pool, rest, extent);
        }
    }
    stage->mover = frame_at_places(thread, slots, places, stage->exists);
}

static Stage *make_stage(const Frame *frame, const Stream *stream) {
    Thread *thread = frame->thread;
    Stage *stage = ARENA_NEW(thread->pool->arena, Stage, 1);
    int index = (int)(stream - thread->sweep->streams), elements = 1, size = DTYPES[stream->view->dtype].size;
    stage->stream = stream;
    stage->count = layout_order(thread->braid, index, stage->order);
    for (int i = 0; i < stage->count; i++)
        elements *= extent_of(thread, stage->order[i]);
    Layout layout = layout_of(thread->spread, index, thread->chip);
    int width = (int)gcd(layout.staged_width, elements);
    stage->tiles = ARENA_NEW(thread->pool->arena, Memory, stream->count);
    for (int m = 0; m < stream->count;
         m++) // packed elements take a byte each, so that no two threads share one
        stage->tiles[m] = (Memory){.dtype = stream->view->dtype, .bits = 8 * size, .widest = WIDEST_BYTES};
    choose_gaps(stage, frame, elements, (int)min64(width, WIDEST_BYTES / size), layout.width_in_tile);
    for (int m = 0; m < stream->count; m++) {
        stage->tiles[m].pointer = FORMAT(&thread->locals, "(shared + %d)", thread->tile_bytes);
        thread->tile_bytes +=
            (int)round_up((int64_t)(elements + elements / stage->period * stage->gap) * size, WIDEST_BYTES);
    }
    thread->needs->shared_bytes = (int)max64(thread->needs->shared_bytes, thread->tile_bytes);
    make_mover(stage, thread, elements, width);
    return stage;
}

// Writes `values` to a member's tile, or reads them if there are none.
static Local **access_tile(const Stage *stage, Frame *frame, int member, Local **values) {
    Thread *thread = frame->thread;
    ExprPool *pool = thread->pool;
    Touch *touches = ARENA_NEW(pool->arena, Touch, frame->count);
    for (int slot = 0; slot < frame->count; slot++) {
        Expr *flat = frame->is_staging ? stage->flat[slot] : flat_index(stage, frame, slot);
        Expr *offset =
            expr_add(pool, flat, expr_times(pool, expr_div_by(pool, flat, stage->period), stage->gap));
        Site site = {NULL, offset, frame->is_staging ? stage->exists[slot] : expr_const(pool, 1)};
        for (int s = 0; values && !frame->is_staging && s < thread->braid->count; s++)
            if (!(thread->braid->strands[s].mask & stage->stream->axes)) // one of the threads that hold it
                site.valid =
                    expr_and(pool, site.valid, expr_less(pool, frame->places[s][slot], expr_const(pool, 1)));
        touches[slot] = (Touch){site, expr_const(pool, 1), values ? values[slot] : NULL};
    }
    if (values) {
        memory_store(&thread->locals, &stage->tiles[member], touches, frame->count, COMBINE_SET);
        return values;
    }
    memory_load(&thread->locals, &stage->tiles[member], touches, frame->count);
    values = ARENA_NEW(pool->arena, Local *, frame->count);
    for (int slot = 0; slot < frame->count; slot++)
        values[slot] = touches[slot].value;
    return values;
}

Stage *stage_fetch(Frame *frame, const Stream *stream) {
    Stage *stage = make_stage(frame, stream);
    load_stream(stage->mover, stream);
    return stage;
}

void stage_deposit(Stage *stage) {
    for (int m = 0; m < stage->stream->count; m++)
        access_tile(stage, stage->mover, m, stage->mover->values[stage->stream->members[m]]);
}

void stage_collect(Stage *stage, Frame *frame) {
    for (int m = 0; m < stage->stream->count; m++)
        frame->values[stage->stream->members[m]] = access_tile(stage, frame, m, NULL);
}

Stage *stage_results(Frame *frame, const Stream *stream) {
    Stage *stage = make_stage(frame, stream);
    for (int m = 0; m < stream->count; m++)
        access_tile(stage, frame, m,
                    frame_values(frame, frame->thread->sweep->graph->stores[stream->members[m]].value));
    return stage;
}

void stage_flush(Stage *stage) {
    Local ***values = ARENA_NEW(stage->mover->thread->pool->arena, Local **, stage->stream->count);
    for (int m = 0; m < stage->stream->count; m++)
        values[m] = access_tile(stage, stage->mover, m, NULL);
    store_stream(stage->mover, stage->stream, values);
}
