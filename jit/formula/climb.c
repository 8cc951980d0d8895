#include "jit/formula/climb.h"

#include "protocol/base/integers.h"

#include <math.h>

enum { USUAL_THREADS = 128, USUAL_SLOTS = 16, MOST_SEEDS = 32 };

static const double NEAR = 1.02, NEAR_IF_STAGED = 1.1;

typedef enum { DIGIT_WIDTH, DIGIT_LANES, DIGIT_WAVES, DIGIT_DEPTH, DIGIT_COUNT } Digit;

typedef struct {
    const Search *search;
    Candidate *met;
    int count, budget;
    int *table; // open hashing: 1 more than an index of `met`
    int table_size;
} Climber;

static uint16_t *digit_of(Spread *spread, int strand, Digit digit) {
    Digits *digits = &spread->digits[strand];
    uint16_t *const all[] = {&digits->width, &digits->lanes, &digits->waves, &digits->depth};
    return all[digit];
}

static int64_t length_of(const Spread *spread, int strand) {
    return max64(spread->braid->strands[strand].longest, 1);
}

// The depth at which the tile holds the whole strand.
static int64_t covering_depth(const Spread *spread, int strand) {
    Digits digits = spread->digits[strand];
    return ceil_div(length_of(spread, strand), (int64_t)digits.width * digits.lanes * digits.waves);
}

// With no threads between them, width and depth are one digit.
static void normalise(Spread *spread) {
    for (int s = 0; s < spread->braid->count; s++) {
        Digits *digits = &spread->digits[s];
        digits->depth = (uint16_t)min64(digits->depth, covering_depth(spread, s));
        for (; digits->lanes * digits->waves == 1 && digits->depth % 2 == 0; digits->depth /= 2)
            digits->width *= 2;
    }
}

// The model chooses what a spread stages, unless the search has `restaged` it.
static bool is_met(const Candidate *met, const Spread *b, bool is_restaged) {
    const Spread *a = &met->spread;
    bool is_same =
        a->braid == b->braid && met->is_restaged == is_restaged && (!is_restaged || a->staged == b->staged);
    for (int s = 0; is_same && s < a->braid->count; s++) {
        Digits x = a->digits[s], y = b->digits[s];
        is_same = x.width == y.width && x.lanes == y.lanes && x.waves == y.waves && x.depth == y.depth;
    }
    return is_same;
}

static int *table_entry(const Climber *climber, const Spread *spread, bool is_restaged) {
    uint64_t hash = (uint64_t)(spread->braid - climber->search->braids);
    for (int s = 0; s < spread->braid->count; s++) {
        Digits d = spread->digits[s];
        hash = (hash ^ hash >> 31) * UINT64_C(0x9E3779B97F4A7C15) +
               (d.width | d.lanes << 8 | d.waves << 15 | d.depth << 22);
    }
    for (hash = hash * UINT64_C(0x9E3779B97F4A7C15) >> 32;; hash++) {
        int *entry = &climber->table[hash % (uint64_t)climber->table_size];
        if (!*entry || is_met(&climber->met[*entry - 1], spread, is_restaged))
            return entry;
    }
}

static bool may_stage(const Search *search) {
    return !search->never_stages && !search->braids->has_teams;
}

// The model sees only a long row. In a short one each thread has few neighbours, so its own elements must
// fill the vectors of every heavy stream.
static int least_row_width(const Search *search, const Spread *spread) {
    const Braid *braid = spread->braid;
    int64_t width = 1;
    for (int i = 0; i < braid->sweep->stream_count; i++) {
        const Stream *stream = &braid->sweep->streams[i];
        if (stream_is_heavy(search->model, i) && braid->strides[i].of_bit[braid->row][0] == 1)
            width = max64(width, 8 * spread_widest(spread, stream->view) / DTYPES[stream->view->dtype].bits);
    }
    return (int)gcd(gcd(width, search->most_slots), expr_divisor(braid->strands[braid->row].length));
}

// NULL if it is not allowed, or the budget is spent.
static const Candidate *weigh(Climber *climber, Spread spread, bool is_restaged) {
    const Search *search = climber->search;
    if ((search->threads && spread_threads(&spread) != search->threads) ||
        spread_slots(&spread, UINT32_MAX) > search->most_slots)
        return NULL;
    if (spread.braid->has_teams && spread.digits[spread.braid->row].width < least_row_width(search, &spread))
        return NULL;
    int *entry = table_entry(climber, &spread, is_restaged);
    if (!*entry && climber->count < climber->budget && spread_is_sound(&spread)) {
        Verdict verdict = model_weigh(search->model, &spread, may_stage(search) && !is_restaged);
        climber->met[climber->count] = (Candidate){spread, verdict, is_restaged};
        *entry = ++climber->count;
    }
    return *entry ? &climber->met[*entry - 1] : NULL;
}

static const Candidate *better(const Candidate *a, const Candidate *b) {
    return !a || (b && b->verdict.score < a->verdict.score) ? b : a;
}

// One that comes near the best is also tried with each heavy stream staged the other way.
static void consider(Climber *climber, const Spread *spread, const Candidate **best) {
    const Search *search = climber->search;
    const Sweep *sweep = spread->braid->sweep;
    Spread own = *spread;
    normalise(&own);
    own.staged = 0;
    const Candidate *candidate = weigh(climber, own, false);
    *best = better(*best, candidate);
    if (!candidate || !may_stage(search) || own.braid->count < 2 ||
        candidate->verdict.score >
            (candidate->spread.staged ? NEAR_IF_STAGED : NEAR) * (*best)->verdict.score)
        return;
    for (int i = 0; i < sweep->stream_count && i < 64; i++) {
        own.staged = candidate->spread.staged ^ bit(i);
        if (sweep->streams[i].can_be_staged && stream_is_heavy(search->model, i))
            *best = better(*best, weigh(climber, own, true));
    }
}

// Also tries it with the strands that `from` held whole still held whole.
static void consider_step(Climber *climber, const Spread *from, Spread to, const Candidate **best) {
    consider(climber, &to, best);
    for (int s = 0; s < to.braid->count; s++)
        if (from->digits[s].depth >= covering_depth(from, s))
            to.digits[s].depth = (uint16_t)min64(covering_depth(&to, s), MOST_SLOTS + 1);
    consider(climber, &to, best);
}

// Places number the digits of all strands; the one past them stands for the grid.
static bool move_factor(Spread *spread, int from, int to) {
    int grid = spread->braid->count * DIGIT_COUNT;
    if (from != grid) {
        uint16_t *digit = digit_of(spread, from / DIGIT_COUNT, (unsigned)from % DIGIT_COUNT);
        if (*digit == 1)
            return false;
        *digit = (uint16_t)((*digit + 1) / 2);
    }
    if (to != grid) {
        int s = to / DIGIT_COUNT;
        if (covering_depth(spread, s) == 1)
            return false;
        *digit_of(spread, s, (unsigned)to % DIGIT_COUNT) *= 2;
    }
    return true;
}

static bool is_lanes(const Spread *spread, int place) {
    return place < spread->braid->count * DIGIT_COUNT && place % DIGIT_COUNT == DIGIT_LANES;
}

// Lanes leave one strand for another; and each may make up for that with another digit.
static void consider_trades(Climber *climber, const Spread *spread, int from, int to,
                            const Candidate **best) {
    int grid = spread->braid->count * DIGIT_COUNT;
    for (Digit digit = 0; digit < DIGIT_COUNT; digit++) {
        int left = from - DIGIT_LANES + (int)digit, entered = to - DIGIT_LANES + (int)digit;
        Spread traded = *spread, kept = *spread;
        if (digit == DIGIT_LANES)
            continue;
        if (move_factor(&traded, entered, grid) && move_factor(&traded, from, to) &&
            move_factor(&traded, grid, left))
            consider_step(climber, spread, traded, best);
        if (move_factor(&kept, from, to) && move_factor(&kept, grid, left))
            consider_step(climber, spread, kept, best);
    }
    // A thread takes as many points as before, but side by side.
    Spread widened = *spread;
    if (move_factor(&widened, to - DIGIT_LANES + DIGIT_DEPTH, grid) && move_factor(&widened, from, to) &&
        move_factor(&widened, grid, from - DIGIT_LANES + DIGIT_WIDTH))
        consider_step(climber, spread, widened, best);
}

static const Candidate *best_neighbour(Climber *climber, const Candidate *start) {
    const Spread *spread = &start->spread;
    const Candidate *best = start;
    int grid = spread->braid->count * DIGIT_COUNT;
    for (int from = 0; from <= grid; from++)
        for (int to = 0; to <= grid; to++) {
            Spread next = *spread;
            if (from == to || is_lanes(spread, from) != is_lanes(spread, to))
                continue;
            if (move_factor(&next, from, to))
                consider_step(climber, spread, next, &best);
            if (is_lanes(spread, from))
                consider_trades(climber, spread, from, to, &best);
        }
    for (int s = 0; s < spread->braid->count; s++) {
        const int64_t depths[] = {spread->digits[s].depth - 1, spread->digits[s].depth + 1,
                                  covering_depth(spread, s)};
        for (size_t i = 0; i < sizeof depths / sizeof *depths; i++) {
            Spread next = *spread;
            next.digits[s].depth = (uint16_t)max64(1, min64(depths[i], MOST_SLOTS + 1));
            consider(climber, &next, &best);
        }
    }
    return best;
}

// Gives a digit up to `factor`, strand after strand as each is filled. Gives what is left of it.
static int pour(Spread *spread, const int *order, int count, Digit digit, int factor) {
    for (int i = 0; i < count; i++)
        for (; factor > 1 && covering_depth(spread, order[i]) > 1; factor /= 2)
            *digit_of(spread, order[i], digit) *= 2;
    return factor;
}

// Widens the slots until they fill a vector of this stream.
static void widen(Spread *spread, int stream, int most_slots) {
    const Stream *own = &spread->braid->sweep->streams[stream];
    int order[MOST_STRANDS], count = layout_order(spread->braid, stream, order), held = 1;
    int wanted = 8 * spread_widest(spread, own->view) / DTYPES[own->view->dtype].bits;
    for (int i = 0; i < count && held < wanted; i++) {
        Digits *digits = &spread->digits[order[i]];
        int64_t length = length_of(spread, order[i]);
        int room = most_slots / spread_slots(spread, ~(1U << order[i]));
        if (length < wanted && !is_power_of_two(length) && length <= room && digits->width == 1)
            digits->depth = (uint16_t)length;
        while (digits->depth == 1 && held * digits->width < wanted && digits->width < length &&
               2 * digits->width <= room)
            digits->width *= 2;
        held *= digits->depth > 1 ? 1 : digits->width;
        if (covering_depth(spread, order[i]) > digits->depth)
            break;
    }
}

static Spread along_row(const Search *search, Spread spread) {
    int row = spread.braid->row, wave = search->model->chip->wave;
    spread.digits[row] = (Digits){(uint16_t)least_row_width(search, &spread), (uint16_t)wave,
                                  (uint16_t)(search->threads / wave), 1};
    Spread whole = spread;
    whole.digits[row].depth = (uint16_t)min64(covering_depth(&spread, row), MOST_SLOTS + 1);
    return spread_slots(&whole, UINT32_MAX) <= search->most_slots ? whole : spread;
}

// Slots fill a vector of one stream, or of all the heavy ones, and threads follow that stream's order.
static Spread seed(const Search *search, const Braid *braid, int stream, bool widens_all, bool holds_owned) {
    Spread spread = {.braid = braid, .any_pointer = search->any_pointer};
    for (int s = 0; s < braid->count; s++)
        spread.digits[s] = (Digits){1, 1, 1, 1};
    if (braid->has_teams)
        return along_row(search, spread);
    widen(&spread, stream, (int)min64(search->most_slots, USUAL_SLOTS));
    for (int i = 0; widens_all && i < braid->sweep->stream_count; i++)
        if (stream_is_heavy(search->model, i))
            widen(&spread, i, (int)min64(search->most_slots, MOST_SLOTS / 2));
    int order[2 * MOST_STRANDS], count = layout_order(braid, stream, order), wave = search->model->chip->wave;
    for (int s = 0; s < braid->count; s++)
        order[count++] = s;
    int rest = pour(&spread, order, count, DIGIT_LANES, wave),
        waves = (search->threads ? search->threads : USUAL_THREADS) / wave;
    spread.digits[order[0]].lanes = (uint16_t)(spread.digits[order[0]].lanes * rest);
    for (int s = 0; holds_owned && s < braid->count; s++) {
        Digits *digits = &spread.digits[s];
        int room = (int)min64(search->most_slots, MOST_SLOTS / 2) / spread_slots(&spread, ~(1U << s)) /
                   digits->width;
        for (; braid->strands[s].is_owned && covering_depth(&spread, s) > max64(room / 2, 1) &&
               spread_threads(&spread) < (search->threads ? search->threads : MOST_THREADS / 2);
             waves /= 2)
            digits->waves *= 2;
        if (braid->strands[s].is_owned && covering_depth(&spread, s) <= room)
            digits->depth = (uint16_t)covering_depth(&spread, s);
    }
    rest = pour(&spread, order, count, DIGIT_WAVES, (int)max64(waves, 1));
    if (search->threads || spread_threads(&spread) < WIDEST_WAVE)
        spread.digits[order[0]].waves = (uint16_t)(spread.digits[order[0]].waves * rest);
    return spread;
}

static int plant(Climber *climber, const Candidate **seeds) {
    const Search *search = climber->search;
    int count = 0;
    for (const Braid *braid = search->braids; braid < search->braids + search->braid_count; braid++)
        for (int kind = 0; kind < 4; kind++) {
            const Candidate *best = NULL;
            for (int i = 0; i < braid->sweep->stream_count; i++) {
                if (!stream_is_heavy(search->model, i))
                    continue;
                Spread spread = seed(search, braid, i, kind & 1, kind & 2);
                consider(climber, &spread, &best);
            }
            int at = 0;
            while (at < count && seeds[at] != best)
                at++;
            if (!best || at < count || count == MOST_SEEDS)
                continue;
            for (count++; at > 0 && seeds[at - 1]->verdict.score > best->verdict.score; at--)
                seeds[at] = seeds[at - 1];
            seeds[at] = best;
        }
    return count;
}

Candidate *climb(const Search *search, int *count) {
    Arena *arena = search->braids->sweep->pool->arena;
    Climber climber = {.search = search, .budget = search->effort, .table_size = 2 * search->effort + 1};
    climber.met = ARENA_NEW(arena, Candidate, climber.budget);
    climber.table = ARENA_NEW(arena, int, climber.table_size);
    const Candidate *seeds[MOST_SEEDS];
    for (int i = 0, seed_count = plant(&climber, seeds); i < seed_count; i++)
        for (const Candidate *at = NULL, *next = seeds[i]; next != at && climber.count < climber.budget;)
            next = best_neighbour(&climber, at = next);
    *count = 0;
    for (int i = 0; i < climber.count; i++)
        if (isfinite(climber.met[i].verdict.score))
            climber.met[(*count)++] = climber.met[i];
    return climber.met;
}
