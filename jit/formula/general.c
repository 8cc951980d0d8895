#include "jit/formula/general.h"

#include "jit/formula/braids.h"
#include "jit/formula/usual.h"
#include "jit/schedule/plan.h"
#include "protocol/base/integers.h"

// The slots in which a thread holds its share of a short row and of a long one, and the length that a longer
// one is taken to have.
enum { SHORT_ROW_SLOTS = 16, LONG_ROW_SLOTS = 32, LOOPED_ROW = 1 << 15 };

// To keep their code short, a thread loads about so many bytes at a time in a loop over a row, and in the
// spare, which then serves odd lengths too.
enum { LOOPED_BYTES = 32, SPARE_BYTES = 16, GENERAL_SPARE_SLOTS = 8, ROW_SPARE_SLOTS = 4 };

// More sweeps with cases would take too long to compile, and their scalars might not fit a launch.
enum { MOST_GENERAL_SWEEPS = 4, CASE_EFFORT = 800 };

// Cases take time to compile, so the declared spread stays if it has this much of their speed.
static const double GOOD_ENOUGH = 0.75;

// The work of giving a sweep its cases.
typedef struct {
    const Chip *chip;
    int sweep_count;
    const SweepCase *declared;
    SweepPlan plan;
} General;

static Probe *ordinary_probe(const General *general, const Sweep *sweep, int64_t row_length) {
    Probe *probe = probe_new(sweep);
    usual_guess(probe, usual_roles(model_new(probe, general->chip), probe), row_length);
    return probe;
}

static int slots_that_load(const Model *model, int bytes, int most) {
    const Sweep *sweep = model->probe->sweep;
    double loaded = 0, points = probe_points(model->probe, sweep->axes);
    for (int i = 0; i < sweep->stream_count; i++)
        if (!sweep->streams[i].is_written && stream_is_heavy(model, i))
            loaded += model->bytes[SIZES_LARGE][i] / points;
    int slots = SPARE_SLOTS;
    while (slots < most && slots * loaded < bytes)
        slots *= 2;
    return slots;
}

// For ordinary lengths. With `row_slots`, it is only for rows that fit so many slots of each thread.
static Search ordinary_search(const General *general, const Sweep *sweep, int row_slots) {
    int64_t held = (int64_t)row_slots * DEFAULT_THREADS;
    Probe *probe = ordinary_probe(general, sweep, held ? held : LOOPED_ROW);
    Search search = {.model = model_new(probe, general->chip),
                     .threads = DEFAULT_THREADS,
                     .most_slots = row_slots ? row_slots : MOST_SLOTS,
                     .effort = CASE_EFFORT / general->sweep_count};
    Braid *braids = braids_of(search.model, probe, &search.braid_count);
    if (probe->row && !held)
        search.most_slots = slots_that_load(search.model, LOOPED_BYTES, SHORT_ROW_SLOTS);
    if (probe->row)
        search.braid_count =
            braids_with_row(braids, search.braid_count, probe, probe->row, held ? held : INT64_MAX);
    search.braids = braids;
    return search;
}

// Whether a heavy stream goes straight between memory and registers in pieces of under 4 bytes.
static bool moves_parts_of_words(const SweepCase *each) {
    const Spread *spread = &each->chosen.spread;
    const Sweep *sweep = spread->braid->sweep;
    for (int i = 0; i < sweep->stream_count; i++)
        if (stream_is_heavy(each->model, i) && !spread_stages(spread, i) &&
            layout_of(spread, i, each->model->chip).width * DTYPES[sweep->streams[i].view->dtype].bits < 32)
            return true;
    return false;
}

static bool declared_is_good_enough(const General *general, const SweepCase *usual) {
    Spread spread = general->declared->chosen.spread;
    const Model *model = model_new(ordinary_probe(general, general->plan.sweep, LOOPED_ROW), general->chip);
    double share = model_weigh(model, &spread, false).shares[SIZES_LARGE];
    double enough = moves_parts_of_words(general->declared) ? 1 : GOOD_ENOUGH;
    return share >= enough * usual->chosen.verdict.shares[SIZES_LARGE];
}

// Adds a case for the rows that a block can hold, and gives whether it leaves none for another. If it does,
// it also leaves the very short ones, of which a thread's vectors would lie far from its neighbours'.
static bool add_held_case(General *general, const Sweep *sweep, Expr *holds, Expr *row) {
    ExprPool *pool = sweep->pool;
    bool may_be_long = row->high > (int64_t)SHORT_ROW_SLOTS * DEFAULT_THREADS;
    for (int slots = may_be_long ? LONG_ROW_SLOTS : SHORT_ROW_SLOTS; slots >= SHORT_ROW_SLOTS; slots /= 2) {
        SweepCase held = case_of(ordinary_search(general, sweep, slots), holds);
        const Spread *spread = &held.chosen.spread;
        if (spread_looped(spread) >> spread->braid->row & 1) // for want of registers
            continue;
        bool leaves_some = row->high > (int64_t)slots * DEFAULT_THREADS;
        if (leaves_some && slots > SHORT_ROW_SLOTS) {
            held.too_short = slots * (int)max64(1, spread->digits[spread->braid->row].depth / 4);
            held.when = expr_and(pool, holds, expr_less(pool, expr_const(pool, held.too_short), row));
        }
        general->plan.cases[general->plan.case_count++] = held;
        return !leaves_some;
    }
    return false;
}

static void find_cases(void *context) {
    General *general = context;
    SweepPlan *plan = &general->plan;
    const Belief *beliefs = usual_beliefs(general->declared->model, false);
    Expr *holds, *is_typical;
    const Sweep *usual = beliefs ? usual_sweep(plan->sweep, beliefs, &holds) : NULL;
    if (!usual)
        return;
    SweepCase open = case_of(ordinary_search(general, usual, 0), holds);
    const Braid *braid = open.chosen.spread.braid;
    bool is_row = open.model->probe->row, is_covered = false;
    if (!is_row && declared_is_good_enough(general, &open))
        return;
    beliefs = usual_beliefs(general->declared->model, true);
    const Sweep *typical = beliefs ? usual_sweep(plan->sweep, beliefs, &is_typical) : NULL;
    if (typical)
        plan->cases[plan->case_count++] = case_of(ordinary_search(general, typical, 0), is_typical);
    else if (is_row)
        is_covered = add_held_case(general, usual, holds, braid->strands[braid->row].length);
    if (!is_covered)
        plan->cases[plan->case_count++] = open;
    Search search = ordinary_search(general, plan->sweep, 0);
    search.most_slots =
        slots_that_load(search.model, SPARE_BYTES, is_row ? ROW_SPARE_SLOTS : GENERAL_SPARE_SLOTS);
    search.any_pointer = true;
    plan->spare = case_of(search, NULL).chosen;
}

// What a launch may never have, such as an offset past 64 bits, is no reason to refuse a request.
bool find_general_cases(SweepPlan *plan, int sweep_count) {
    if (sweep_count > MOST_GENERAL_SWEEPS || !plan->sweep->pool->program->variable_count)
        return false;
    General general = {
        plan->cases->model->chip, sweep_count, plan->cases, {.sweep = plan->sweep, .move = plan->move}};
    if (!arena_attempt(plan->sweep->pool->arena, find_cases, &general)) {
        expr_assume(plan->sweep->pool, NULL);
        return false;
    }
    if (general.plan.case_count)
        *plan = general.plan;
    return general.plan.case_count;
}

void share_out_launches(SweepPlan *plan) {
    ExprPool *pool = plan->sweep->pool;
    for (SweepCase *each = plan->cases; each < plan->cases + plan->case_count; each++) {
        each->when = expr_and(pool, each->when, spread_serves(&each->chosen.spread));
        for (const SweepCase *earlier = plan->cases; earlier < each; earlier++)
            each->when = expr_and(pool, each->when, expr_less(pool, earlier->when, expr_const(pool, 1)));
    }
}
