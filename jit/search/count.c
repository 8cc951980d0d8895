#include "jit/search/count.h"

#include "jit/schedule/banks.h"
#include "protocol/base/integers.h"

static void count_transfers(const Route *route, const Phase *phase, int operand, Demand *demand) {
    const Goal *goal = &route->goal;
    const Transfers *transfers = &phase->transfers[operand];
    if (!transfers_widest(transfers))
        return;
    bool shared = phase_is_shared(phase, operand);
    int size = goal_element_size(goal, shared ? DST : operand),
        count = (int)min64(transfers->count, SAMPLED_TRANSFERS);
    double steps = phase->steps, weight = steps * transfers->count / count;
    for (int i = 0; i < count; i++) {
        const Transfer *transfer = &transfers->list[i * transfers->count / count];
        int64_t offsets[MOST_LANES];
        wave_sample(goal->nest->pool, goal->chip, transfer->access.offset, offsets);
        if (shared) {
            demand->bank_cycles +=
                weight * bank_cycles(goal->chip, offsets, size, transfer->count, operand == SRC);
        } else {
            demand->lines[operand] +=
                weight * units_touched(goal->chip, offsets, size, goal->chip->line_bytes);
            demand->sectors[operand] +=
                weight * units_touched(goal->chip, offsets, size, goal->chip->sector_bytes);
        }
    }
    demand->instructions += steps * transfers->count * (shared ? 1 : 2);
}

// It looks at many waves and steps, since the first is often luckier than the rest.
static double count_conflicts(const Route *route) {
    enum { SAMPLES = 12 };
    const Goal *goal = &route->goal;
    int size = goal_element_size(goal, DST), waves = route->plan.threads / goal->chip->wave;
    double cycles = 0, least = 0;
    for (const Phase *phase = route->phases; phase < route->phases + route->phase_count; phase++) {
        const Transfers *transfers = &phase->transfers[phase->reads_shared ? SRC : DST];
        for (int i = 0; i < SAMPLES && !phase->is_edge && transfers->count; i++) {
            const Transfer *transfer = &transfers->list[i * 5 % transfers->count];
            int64_t offsets[MOST_LANES], same[MOST_LANES] = {0};
            wave_sample_at(goal->nest->pool, goal->chip, transfer->access.offset, i % waves,
                           i * phase->steps / SAMPLES, offsets);
            double weight = phase->steps * transfers->count;
            cycles += weight * bank_cycles(goal->chip, offsets, size, transfer->count, phase->reads_shared);
            least += weight * bank_cycles(goal->chip, same, size, transfer->count, false);
        }
    }
    return least ? cycles / least : 1;
}

typedef struct {
    double once, each_step;
} Arithmetic;

static void count_arithmetic(Expr *e, void *context) {
    Arithmetic *arithmetic = context;
    if (!e->varies || e->op == EXPR_INDEX || e->op == EXPR_OPAQUE)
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
    int per_word = (int)max64(4 / goal_element_size(&route->goal, DST), 1);
    if (!phase->reads_shared && (route->goal.nest->values.converts || phase->terms > 1))
        return 3.0 * phase->element_count * phase->terms;
    const Place *places = phase->transfers[SRC].places;
    int breaks = 0;
    for (int e = 1; e < phase->element_count; e++)
        breaks += e % per_word && (places[e].transfer != places[e - 1].transfer ||
                                   places[e].position != places[e - 1].position + 1);
    return transfers_widest(&phase->transfers[SRC]) ? breaks : 0;
}

// A phase with a condition runs at one end of the run, or of the buffer.
static double share_of_tiles(const Phase *phase, double tiles_along_run) {
    if (expr_is_const(phase->when))
        return (double)phase->when->number;
    return phase->clips ? 0 : 1 / tiles_along_run;
}

Demand demand_count(const Route *route, double tiles_along_run) {
    ExprPool *pool = route->goal.nest->pool;
    Demand demand = {.instructions = 10, .shared_bytes = route->shared_bytes};
    for (const Phase *phase = route->phases; phase < route->phases + route->phase_count; phase++)
        FOR_EACH_OPERAND (operand, route->goal.nest)
            if (!phase->is_edge) // few lanes of an edge phase are active
                count_transfers(route, phase, operand, &demand);
    if (route->goal.chip->is_untimed)
        demand.conflicts = route->plan.staged ? count_conflicts(route) : 1;
    expr_begin_walk(pool);
    for (const Phase *phase = route->phases; phase < route->phases + route->phase_count; phase++) {
        Arithmetic arithmetic = {0};
        FOR_EACH_OPERAND (operand, route->goal.nest)
            for (int i = 0; i < phase->transfers[operand].count; i++) {
                expr_visit(pool, phase->transfers[operand].list[i].access.offset, count_arithmetic,
                           &arithmetic);
                expr_visit(pool, phase->transfers[operand].list[i].access.valid, count_arithmetic,
                           &arithmetic);
            }
        double each_step = arithmetic.each_step + count_shuffling(route, phase);
        const Transfers *loads = &phase->transfers[SRC];
        int copies = phase->batch == 1 && phase->unrolled ? phase->steps : phase->batch;
        demand.code += arithmetic.once + copies * (each_step + loads->count * (phase->clips ? 16 : 2) +
                                                   2 * phase->transfers[DST].count);
        double share = share_of_tiles(phase, tiles_along_run);
        demand.instructions +=
            share * (arithmetic.once + phase->steps * (each_step + (phase->is_edge ? 8 : 0)));
        int size = goal_element_size(&route->goal, phase->reads_shared ? DST : SRC);
        demand.words = larger(demand.words, (double)phase->batch * loads->count *
                                                (double)ceil_div(transfers_widest(loads) * size, 4));
        if (phase->reads_shared && !phase->is_edge)
            demand.shared_words =
                (double)copies * loads->count * (double)ceil_div(transfers_widest(loads) * size, 4);
        if (!phase->reads_shared && transfers_widest(&phase->transfers[SRC]))
            demand.round_trips += phase->is_async ? 1 : share * phase->steps / copies;
    }
    return demand;
}
