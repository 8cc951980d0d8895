#include "jit/search/count.h"

#include "protocol/base/integers.h"

enum { MOST_BANKS = 64 };

void traffic_sample(const Job *job, Expr *e, int64_t *values) {
    ExprPool *pool = job->nest->pool;
    Point point = {.indices = {[INDEX_TILE] = 1, [INDEX_SRC_SKEW] = 1, [INDEX_DST_SKEW] = 1}};
    for (int lane = 0; lane < job->chip->wave; lane++) {
        point.indices[INDEX_THREAD] = lane;
        expr_begin_walk(pool);
        values[lane] = expr_evaluate(pool, e, &point) % ((int64_t)1 << 56); // leaves room to scale it
    }
}

// Whether a lane in [first, lane) has the same value.
static bool is_repeat(const int64_t *values, int first, int lane) {
    for (int other = lane - 1; other >= first; other--)
        if (values[other] == values[lane])
            return true;
    return false;
}

int traffic_bank_cycles(const Chip *chip, const int64_t *offsets, int element_size, int width) {
    // Wide accesses are served a few lanes at a time, and lanes that want the same word share it.
    int bytes = (int)max64(element_size * width, chip->bank_bytes);
    int slots = (int)min64(chip->banks * chip->bank_bytes / bytes, MOST_BANKS), cycles = 0;
    int64_t words[MOST_LANES];
    for (int first = 0; first < chip->wave; first += slots) {
        int load[MOST_BANKS] = {0}, worst = 0;
        for (int lane = first; lane < first + slots && lane < chip->wave; lane++) {
            words[lane] = floor_div(offsets[lane] * element_size, bytes);
            if (!is_repeat(words, first, lane))
                worst = (int)max64(worst, ++load[floor_mod(words[lane], slots)]);
        }
        cycles += worst;
    }
    return cycles;
}

static int count_units(const Chip *chip, const int64_t *offsets, int element_size, int unit_bytes) {
    int64_t units[MOST_LANES];
    int count = 0;
    for (int lane = 0; lane < chip->wave; lane++) {
        units[lane] = floor_div(offsets[lane] * element_size, unit_bytes);
        count += !is_repeat(units, 0, lane);
    }
    return count;
}

static void count_transfers(const Route *route, const Phase *phase, Side side, Traffic *traffic) {
    const Job *job = &route->job;
    const Transfers *transfers = &phase->transfers[side];
    if (!transfers_widest(transfers))
        return;
    bool shared = phase_is_shared(phase, side);
    int size = job_element_size(job, shared ? SIDE_DST : side),
        count = (int)min64(transfers->count, SAMPLED_TRANSFERS);
    double steps = phase->steps, weight = steps * transfers->count / count;
    for (int i = 0; i < count; i++) {
        const Transfer *transfer = &transfers->list[i * transfers->count / count];
        int64_t offsets[MOST_LANES];
        traffic_sample(job, transfer->access.offset, offsets);
        if (shared) {
            traffic->bank_cycles += weight * traffic_bank_cycles(job->chip, offsets, size, transfer->count);
        } else {
            traffic->lines[side] += weight * count_units(job->chip, offsets, size, job->chip->line_bytes);
            traffic->sectors[side] += weight * count_units(job->chip, offsets, size, job->chip->sector_bytes);
        }
    }
    traffic->instructions += steps * transfers->count * (shared ? 1 : 2);
}

typedef struct {
    double once, each_step;
} Arithmetic;

static void count_arithmetic(Expr *e, void *context) {
    Arithmetic *arithmetic = context;
    if (!e->varies || e->op == EXPR_INDEX)
        return;
    double cost = 1;
    if (e->op == EXPR_DIV || e->op == EXPR_MOD)
        cost = expr_is_const(e->b) && is_power_of_two(e->b->number) ? 1 : 2.5;
    else if (e->op == EXPR_LOOKUP)
        cost = 6;
    else if (e->op == EXPR_ALL)
        cost = 0.5;
    cost *= e->high > INT32_MAX ? 2 : 1;
    if (e->op == EXPR_SUM) {
        // A sum with a constant is most often a neighbour's, plus an offset in the instruction.
        double share = e->number ? 0.25 : 1;
        for (int i = 0; i < e->count; i++) {
            const Expr *atom = e->terms[i].atom;
            bool moves = atom->varies & VARIES_BY_STEP && atom->op != EXPR_INDEX;
            *(moves ? &arithmetic->each_step : &arithmetic->once) += cost * share;
        }
    } else {
        *(e->varies & VARIES_BY_STEP ? &arithmetic->each_step : &arithmetic->once) += cost;
    }
}

// Instructions that put loaded elements into the words that are stored.
static double count_shuffling(const Route *route, const Phase *phase) {
    int per_word = (int)max64(4 / job_element_size(&route->job, SIDE_DST), 1);
    if (!phase->reads_shared && move_converts(route->job.nest->move))
        return 3.0 * phase->element_count;
    const Place *places = phase->transfers[SIDE_SRC].places;
    int breaks = 0;
    for (int e = 1; e < phase->element_count; e++)
        breaks += e % per_word &&
                  (places[e].transfer != places[e - 1].transfer || places[e].lane != places[e - 1].lane + 1);
    return transfers_widest(&phase->transfers[SIDE_SRC]) ? breaks : 0;
}

// A phase with a condition runs at one end of the run, or of the buffer.
static double share_of_tiles(const Phase *phase, double tiles_along_run) {
    if (expr_is_const(phase->when))
        return (double)phase->when->number;
    return phase->clips ? 0 : 1 / tiles_along_run;
}

Traffic traffic_count(const Route *route, double tiles_along_run) {
    ExprPool *pool = route->job.nest->pool;
    Traffic traffic = {.instructions = 10, .shared_bytes = route->shared_bytes};
    for (const Phase *phase = route->phases; phase < route->phases + route->phase_count; phase++)
        for (Side side = 0; side < SIDE_COUNT; side++)
            if (!phase->is_edge) // few lanes of an edge phase are active
                count_transfers(route, phase, side, &traffic);
    expr_begin_walk(pool);
    for (const Phase *phase = route->phases; phase < route->phases + route->phase_count; phase++) {
        Arithmetic arithmetic = {0};
        for (Side side = 0; side < SIDE_COUNT; side++)
            for (int i = 0; i < phase->transfers[side].count; i++) {
                expr_visit(pool, phase->transfers[side].list[i].access.offset, count_arithmetic, &arithmetic);
                expr_visit(pool, phase->transfers[side].list[i].access.valid, count_arithmetic, &arithmetic);
            }
        double each_step = arithmetic.each_step + count_shuffling(route, phase);
        const Transfers *loads = &phase->transfers[SIDE_SRC];
        int copies = phase->batch == 1 && phase->unrolled ? phase->steps : phase->batch;
        traffic.code += arithmetic.once + copies * (each_step + loads->count * (phase->clips ? 16 : 2) +
                                                    2 * phase->transfers[SIDE_DST].count);
        double share = share_of_tiles(phase, tiles_along_run);
        traffic.instructions +=
            share * (arithmetic.once + phase->steps * (each_step + (phase->is_edge ? 8 : 0)));
        int size = job_element_size(&route->job, phase->reads_shared ? SIDE_DST : SIDE_SRC);
        traffic.words = larger(traffic.words, (double)phase->batch * loads->count *
                                                  (double)ceil_div(transfers_widest(loads) * size, 4));
        if (!phase->reads_shared && transfers_widest(&phase->transfers[SIDE_SRC]))
            traffic.round_trips += share * phase->steps / copies;
    }
    return traffic;
}
