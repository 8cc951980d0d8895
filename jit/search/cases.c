#include "jit/search/cases.h"

#include "jit/schedule/box.h"
#include "jit/search/beliefs.h"
#include "protocol/base/integers.h"

enum {
    LONG_AXIS_TILES = 4,
    SHORT_AXIS = 256,         // no longer than this, a plan may depend on an axis's very length
    SMALL_TILES_PER_UNIT = 2, // a launch with no more takes one tile's time, however empty they are
    LEAST_FILL_PERCENT = 70,  // below it the elastic route wins
};

bool has_variable_length(const Nest *nest) {
    for (int k = 0; k < nest->rank; k++)
        if (!expr_is_const(nest->axes[k].length))
            return true;
    return false;
}

bool copies_rows_of_any_length(const Nest *nest) {
    return !expr_is_const(nest->axes[0].length) && nest->operands[SRC].order[0] == 0;
}

// The elastic route does as well on rows that keep their order. It loses a tenth on long odd rows that are
// transposed, and more if their elements are bytes or must be read singly. Only with two axes does it compile
// quickly enough to leave time for mending that tenth.
bool needs_declared_route(const Nest *nest) {
    if (!box_covers_source(nest))
        return true;
    return !copies_rows_of_any_length(nest) && (nest->rank <= 2 || nest->operands[DST].size == 1);
}

// The indices along an axis that share a cache line on some side; 1 if none do.
static int64_t indices_in_a_line(const Nest *nest, int axis, int line_bytes) {
    int64_t most = 1;
    FOR_EACH_OPERAND (operand, nest) {
        int64_t step = saturating_product(nest->axes[axis].stride[operand], nest->operands[operand].size);
        if (step && (operand == SRC || operand == DST))
            most = max64(most, ceil_div(line_bytes, step));
    }
    return most;
}

// The variables in the lengths of short axes that lie inside cache lines.
static uint64_t variables_that_shape_tiles(const Nest *nest) {
    enum { LONGEST_LINE = 128 };
    uint64_t variables = 0;
    for (int k = 0; k < nest->rank; k++)
        if (nest->axes[k].size <= SHORT_AXIS && indices_in_a_line(nest, k, LONGEST_LINE) > 1)
            variables |= variables_in(nest->pool, nest->axes[k].length);
    return variables;
}

// Grows with the width of the vectors that a nest's rows are provably made of. Where tiles cut the
// destination's rows, it counts up to a sector.
static int64_t alignment_score(const Nest *nest, const Chip *chip) {
    int64_t score = 0;
    FOR_EACH_OPERAND (operand, nest) {
        const NestOperand *own = &nest->operands[operand];
        bool is_cut = operand == DST && nest->operands[SRC].order[0] != 0;
        int64_t unit = (is_cut ? chip->sector_bytes : VECTOR_BYTES) / own->size;
        int64_t row =
            gcd(nest_row_alignment(nest, operand, 1), expr_divisor(nest->axes[own->order[0]].length));
        int64_t run = nest_row_alignment(nest, operand, (int)max64(nest_contiguous_axes(nest, operand), 1));
        if (own->view)
            score += gcd(unit, row) + gcd(unit, run);
    }
    return score;
}

static Assumption assume(const Request *request, const Nest *declared, const Belief *beliefs) {
    ExprPool *pool = declared->pool;
    Program *program = request->program;
    Expr *values[MAX_VARIABLES] = {0}, *one = expr_const(pool, 1);
    bool assumes = false;
    for (int i = 0; i < program->variable_count; i++)
        assumes |= beliefs[i].is_pinned || beliefs[i].multiple > 1;
    if (!assumes)
        return (Assumption){declared, one, false};
    Expr *holds = beliefs_hold(pool, beliefs, values);
    expr_assume(pool, values);
    const Nest *nest = nest_build(pool, request, declared->move, true);
    expr_assume(pool, NULL);
    if (nest->is_empty || expr_is(holds, 0))
        return (Assumption){declared, one, false};
    return (Assumption){nest, holds, false};
}

typedef struct {
    const Request *request;
    const Nest *declared;
    const Chip *chip;
} Trial;

static int64_t score_under(const Belief *beliefs, void *context) {
    const Trial *trial = context;
    return alignment_score(assume(trial->request, trial->declared, beliefs).nest, trial->chip);
}

// Starts from every multiple that could help, and gives up each that does not.
Assumption assume_the_usual(const Request *request, const Nest *declared, const Chip *chip) {
    Program *program = request->program;
    Belief beliefs[MAX_VARIABLES] = {0};
    uint64_t shaping = variables_that_shape_tiles(declared);
    int64_t sector = chip->sector_bytes / min64(declared->operands[SRC].size, declared->operands[DST].size);
    bool is_typical = false;
    for (int i = 0; i < program->variable_count; i++) {
        const Variable *variable = &program->variables[i];
        // That it fits 32 bits comes free with any other assumption.
        beliefs[i] = (Belief){.multiple = 1, .most = variable->is_float ? 0 : INT32_MAX};
        if (variable->is_float || variable->min == variable->max)
            continue;
        int64_t typical = program_typical(program, program_var(program, i));
        int64_t unit = variable->has_typical ? gcd(sector, typical) : variable->max > sector ? sector : 1;
        beliefs[i].is_pinned = variable->has_typical && shaping & bit(i);
        beliefs[i].multiple = unit / gcd(unit, variable->multiple);
        is_typical |= variable->has_typical;
    }
    beliefs_weaken(program, request->moves[declared->move].graph, beliefs, score_under,
                   &(Trial){request, declared, chip});
    Assumption best = assume(request, declared, beliefs);
    best.is_typical = is_typical;
    return best;
}

// How much of its tiles a route fills, as a fraction, counting only the lengths that are variables.
typedef struct {
    Expr *used, *room;
    int varying;       // digits of the tile's number
    double most_tiles; // at which one such digit can leave tiles too empty
} Fill;

static void count_fill(ExprPool *pool, Fill *fill, Expr *length, int extent) {
    enum { FULL_ENOUGH = 3 }; // tiles along an axis
    if (expr_is_const(length)) {
        fill->most_tiles *= (double)ceil_div(length->number, extent);
        return;
    }
    fill->varying++;
    fill->most_tiles *= FULL_ENOUGH;
    if (extent == 1)
        return;
    // A long axis counts as full, which also keeps the products small.
    length = expr_min(pool, length, expr_const(pool, (int64_t)4 * FULL_ENOUGH * extent));
    Expr *tiles = expr_div_by(pool, expr_plus(pool, length, extent - 1), extent);
    fill->used = expr_mul(pool, fill->used, length);
    fill->room = expr_mul(pool, fill->room, expr_times(pool, tiles, extent));
}

static Expr *fills_its_tiles(const Plan *plan, double small_tiles) {
    const Nest *nest = plan->goal->nest;
    ExprPool *pool = nest->pool;
    Fill fill = {expr_const(pool, 1), expr_const(pool, 1), .most_tiles = 1};
    count_fill(pool, &fill, nest_run_length(nest, DST, plan->run_axes), plan->run_length);
    for (int k = plan->run_axes; k < nest->rank; k++)
        count_fill(pool, &fill, nest->axes[k].length, plan->extent[k]);
    if (fill.varying == 1 && fill.most_tiles <= small_tiles)
        return expr_const(pool, 1);
    return expr_non_negative(pool, expr_sub(pool, expr_times(pool, fill.used, 100),
                                            expr_times(pool, fill.room, LEAST_FILL_PERCENT)));
}

// A plan counts on the cache lines along an axis being full, or on a short axis staying short.
static Expr *keeps_its_lines(const Plan *plan) {
    const Nest *nest = plan->goal->nest;
    ExprPool *pool = nest->pool;
    Expr *holds = expr_const(pool, 1);
    for (int k = 0; k < nest->rank; k++) {
        const Axis *axis = &nest->axes[k];
        int64_t in_a_line = indices_in_a_line(nest, k, plan->goal->chip->line_bytes);
        if (in_a_line == 1 || nest->rank == 1)
            continue;
        int64_t least = min64(axis->size / 2, plan->staged ? 1 : in_a_line);
        holds = expr_and(pool, holds, expr_non_negative(pool, expr_plus(pool, axis->length, -least)));
        if (axis->size < in_a_line)
            holds = expr_and(pool, holds, expr_less(pool, axis->length, expr_const(pool, 2 * axis->size)));
    }
    return holds;
}

// The ends of odd rows are costly, and the elastic route can often take a short axis whole.
Expr *route_has_long_axes(const Route *route) {
    const Plan *plan = &route->plan;
    const Nest *nest = route->goal.nest;
    ExprPool *pool = nest->pool;
    Expr *holds = expr_const(pool, 1);
    for (int k = plan->run_axes - 1; k < nest->rank; k++) {
        Expr *length = k < plan->run_axes ? nest_run_length(nest, DST, plan->run_axes) : nest->axes[k].length;
        int extent = k < plan->run_axes ? plan->run_length : plan->extent[k];
        if (plan->staged && extent > 1 && !expr_is_const(length))
            holds = expr_and(pool, holds,
                             expr_less(pool, expr_const(pool, (int64_t)LONG_AXIS_TILES * extent), length));
    }
    return holds;
}

Expr *route_suits(const Route *route, bool takes_small_moves) {
    const Plan *plan = &route->plan;
    ExprPool *pool = route->goal.nest->pool;
    int64_t small_tiles = takes_small_moves ? SMALL_TILES_PER_UNIT * route->goal.chip->units : 0;
    Expr *is_fast = expr_and(pool, fills_its_tiles(plan, (double)small_tiles), keeps_its_lines(plan));
    Expr *is_small = expr_less(pool, route->all_tiles, expr_const(pool, small_tiles + 1));
    Expr *suits = expr_max(pool, is_fast, is_small);
    if (!route->goal.most_elements)
        return suits;
    return expr_and(pool, suits,
                    expr_less(pool, route->all_tiles, expr_const(pool, plan_most_tiles(plan) + 1)));
}

Expr *route_is_resident(const Route *route) {
    const Chip *chip = route->goal.chip;
    ExprPool *pool = route->goal.nest->pool;
    int64_t blocks = (int64_t)chip->units * chip->threads_per_unit * 5 / 8 / route->plan.threads;
    return expr_less(pool, route->all_tiles, expr_const(pool, blocks + 1));
}
