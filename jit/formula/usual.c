#include "jit/formula/usual.h"

#include "protocol/base/integers.h"

#include <math.h>

enum {
    MOST_INNER_STRIDE = 4,
    FIRST_MULTIPLE = 128, // enough for a vector of bits in a quarter of a row
    LONGEST_ODD = 32,     // a variable within this need not be whole vectors, and gets no teams
    SHARED_QUOTIENTS = 16,
    ORDINARY_INNER = 96, // a head's dimension
    ORDINARY_OUTER = 8,  // and a number of heads
};

// The first axes of a stream that follow each other in memory, as far as they decide its vectors.
typedef struct {
    uint64_t axes, inner;
    int alignment; // in elements, of the start of each vector from the first
} Run;

static int vector_of(const Stream *stream) {
    return (int)min64(MOST_VECTOR_ELEMENTS, 8 * WIDEST_BYTES / DTYPES[stream->view->dtype].bits);
}

static int axis_with_stride(uint64_t axes, const int64_t *strides, int64_t stride) {
    for (; axes; axes &= axes - 1)
        if (strides[__builtin_ctzll(axes)] == stride)
            return __builtin_ctzll(axes);
    return -1;
}

static Run run_of(Probe *probe, const Stream *stream) {
    const Sweep *sweep = probe->sweep;
    int64_t strides[MAX_RANK] = {0}, length = 0, vector = vector_of(stream);
    int k = probe_strides(probe, stream, strides);
    if (k < 0 || strides[k] > MOST_INNER_STRIDE)
        return (Run){0};
    Run run = {0};
    uint64_t rest = stream->axes & sweep->axes;
    while (k >= 0) {
        run.inner = run.axes;
        run.axes |= bit(k);
        rest &= ~bit(k);
        length = saturating_product(strides[k], probe->odd_lengths[k]);
        k = expr_is_const(sweep->lengths[k]) && length % vector ? axis_with_stride(rest, strides, length)
                                                                : -1;
    }
    if (rest) {
        run.inner = run.axes;
        vector = gcd(vector, length);
    }
    for (; rest; rest &= rest - 1)
        vector = gcd(vector, strides[__builtin_ctzll(rest)]);
    run.alignment = (int)vector;
    return run;
}

static uint64_t row_through(const Sweep *sweep, int axis) {
    uint64_t row = 0;
    int64_t longest = 1;
    bool is_variable = false;
    for (int k = 0; k < sweep->graph->axis_count; k++)
        if (sweep->owned & bit(k) && axes_can_fuse(sweep, axis, k)) {
            row |= bit(k);
            longest = saturating_product(longest, sweep->lengths[k]->high);
            is_variable |= !expr_is_const(sweep->lengths[k]);
        }
    return is_variable && longest > LONGEST_ODD && sweep->axes & ~sweep->owned ? row : 0;
}

Roles usual_roles(const Model *model, Probe *probe) {
    const Sweep *sweep = probe->sweep;
    Roles roles = {0};
    for (int i = 0; i < sweep->stream_count; i++)
        roles.inner |= stream_is_heavy(model, i) ? run_of(probe, &sweep->streams[i]).inner : 0;
    for (uint64_t owned = roles.inner & sweep->owned; owned && !roles.row; owned &= owned - 1)
        roles.row = row_through(sweep, __builtin_ctzll(owned));
    return roles;
}

// What beliefs are judged by.
typedef struct {
    Probe *probe;
    uint64_t along; // the axes of the heavy streams' runs
} Judge;

static Expr *divisor_of(const Judge *judge, const Node *node) {
    Expr *divisor = launch_divisor(judge->probe->sweep, node);
    return divisor && node->a->axes & judge->along ? divisor : NULL;
}

// A vector is also split where the end of its view may fall inside it.
static int64_t operand_score(const Judge *judge, int operand, Run run) {
    const Sweep *sweep = judge->probe->sweep;
    const int64_t origin[MAX_RANK] = {0};
    Shape shape = operand_view(sweep->graph, operand)->shape;
    int64_t score = gcd(run.alignment, probe_offset(judge->probe, operand, origin));
    for (int dim = 0; dim < shape.rank; dim++) {
        const Node *subscript = sweep->graph->operands[operand].subscripts[dim];
        bool is_whole =
            subscript->op == NODE_AXIS && sweep->graph->axes[subscript->number].length == shape.lengths[dim];
        if (subscript->axes & run.axes && !is_whole)
            score += gcd(run.alignment,
                         probe_value(judge->probe, expr_from_value(sweep->pool, shape.lengths[dim])));
    }
    return score;
}

// Grows with the width of the vectors that could be proved.
static int64_t alignment_score(const Belief *beliefs, void *context) {
    const Judge *judge = context;
    const Sweep *sweep = judge->probe->sweep;
    int64_t score = 0;
    probe_believe(judge->probe, beliefs);
    for (const Stream *stream = sweep->streams; stream < sweep->streams + sweep->stream_count; stream++) {
        Run run = run_of(judge->probe, stream);
        for (int m = 0; m < stream->count && run.axes & judge->along; m++)
            score += operand_score(judge, stream_operand(sweep, stream, m), run);
    }
    for (int i = 0; i < sweep->node_count; i++) {
        Expr *divisor = divisor_of(judge, sweep->nodes[i]);
        score += divisor ? gcd(SHARED_QUOTIENTS, probe_value(judge->probe, divisor)) : 0;
    }
    return score;
}

static uint64_t variables_along(const Sweep *sweep, uint64_t axes) {
    uint64_t variables = 0;
    for (; axes; axes &= axes - 1)
        variables |= variables_in(sweep->pool, sweep->lengths[__builtin_ctzll(axes)]);
    return variables;
}

// The variables that must be positive for e to be.
static uint64_t factors_of(Probe *probe, Expr *e) {
    uint64_t factors = 0;
    for (uint64_t rest = variables_in(probe->sweep->pool, e); rest; rest &= rest - 1) {
        int64_t *value = &probe->variables[__builtin_ctzll(rest)], kept = *value;
        *value = 0;
        factors |= probe_value(probe, e) == 0 ? rest & -rest : 0;
        *value = kept;
    }
    return factors;
}

static Belief first_belief(const Variable *variable, bool is_shaping, bool pins) {
    if (variable->is_float || variable->min == variable->max)
        return (Belief){.multiple = 1};
    int64_t unit = variable->max > LONGEST_ODD ? FIRST_MULTIPLE : 1;
    if (pins && variable->has_typical)
        unit = gcd(unit, variable->typical);
    return (Belief){.multiple = unit / gcd(unit, variable->multiple),
                    .is_pinned = pins && is_shaping && variable->has_typical && variable->typical > 0};
}

Belief *usual_beliefs(const Model *declared, bool pins) {
    const Sweep *sweep = declared->probe->sweep;
    const Program *program = sweep->pool->program;
    Judge judge = {probe_new(sweep), 0};
    Belief *beliefs = ARENA_NEW(sweep->pool->arena, Belief, program->variable_count);
    probe_believe(judge.probe, beliefs);
    for (int i = 0; i < sweep->stream_count; i++)
        judge.along |= stream_is_heavy(declared, i) ? run_of(judge.probe, &sweep->streams[i]).axes : 0;
    Roles roles = usual_roles(declared, judge.probe);
    uint64_t shaping = variables_along(sweep, roles.inner | roles.row), positive = 0;
    for (int k = 0; k < sweep->graph->axis_count; k++)
        positive |= sweep->axes & bit(k) ? factors_of(judge.probe, sweep->lengths[k]) : 0;
    for (int i = 0; i < sweep->node_count; i++) {
        Expr *divisor = divisor_of(&judge, sweep->nodes[i]);
        shaping |= divisor ? variables_in(sweep->pool, divisor) : 0;
        positive |= divisor ? factors_of(judge.probe, divisor) : 0;
    }
    for (int i = 0; i < program->variable_count; i++)
        beliefs[i] = first_belief(&program->variables[i], shaping & bit(i), pins);
    beliefs_weaken(program, sweep->graph, beliefs, alignment_score, &judge);

    // A length that fits 32 bits, counted in vectors, is cheap to divide by. Nothing is asked of a seed.
    uint64_t bounded = shaping | variables_along(sweep, sweep->axes);
    bool helps = false;
    for (int i = 0; i < program->variable_count; i++) {
        Belief *belief = &beliefs[i];
        int64_t unit = belief_unit(&program->variables[i], *belief);
        belief->is_positive = positive & bit(i);
        if (bounded & bit(i) || belief->multiple > 1)
            belief->most = min64(saturating_product(unit, INT32_MAX), MAX_VIEW_SIZE);
        helps |= pins ? belief->is_pinned : shaping & bit(i) || belief->multiple > 1;
    }
    return helps ? beliefs : NULL;
}

Sweep *usual_sweep(const Sweep *declared, const Belief *beliefs, Expr **holds) {
    ExprPool *pool = declared->pool;
    Expr **values = ARENA_NEW(pool->arena, Expr *, MAX_VARIABLES);
    *holds = beliefs_hold(pool, beliefs, values);
    Sweep *sweep = ARENA_NEW(pool->arena, Sweep, 1);
    *sweep = (Sweep){.pool = pool,
                     .request = declared->request,
                     .graph = declared->graph,
                     .stores = declared->stores,
                     .store_count = declared->store_count,
                     .beliefs = beliefs,
                     .assumed = values};
    expr_assume(pool, values);
    sweep_analyse(sweep);
    bool has_work = !expr_is(*holds, 0) && !expr_is(sweep_has_work(sweep), 0);
    expr_assume(pool, NULL);
    for (uint64_t axes = declared->axes; axes; axes &= axes - 1)
        has_work &= sweep->lengths[__builtin_ctzll(axes)]->high > 0;
    return has_work ? sweep : NULL;
}

static bool is_typical(const Sweep *sweep, int axis) {
    for (uint64_t rest = variables_along(sweep, bit(axis)); rest; rest &= rest - 1)
        if (!sweep->pool->program->variables[__builtin_ctzll(rest)].has_typical)
            return false;
    return true;
}

// Its first variable axis takes up all of the length.
static void guess_row(Probe *probe, uint64_t row, int64_t length) {
    int first = -1;
    for (int k = 0; k < MAX_RANK; k++)
        if (row & bit(k) && !expr_is_const(probe->sweep->lengths[k])) {
            first = first < 0 ? k : first;
            probe->lengths[SIZES_LARGE][k] = probe->lengths[SIZES_SMALL][k] = 1;
        }
    if (first >= 0)
        probe->lengths[SIZES_SMALL][first] = probe->lengths[SIZES_LARGE][first] =
            larger(1, floor((double)length / probe_points(probe, row)));
}

// Makes the launch large along these axes, as far as their declarations allow.
static void grow(Probe *probe, uint64_t axes) {
    const Sweep *sweep = probe->sweep;
    while (axes && probe_points(probe, sweep->axes) < MANY_POINTS)
        for (int k = 0; k < sweep->graph->axis_count; k++)
            if (axes & bit(k) && 2 * probe->lengths[SIZES_LARGE][k] <= (double)sweep->lengths[k]->high)
                probe->lengths[SIZES_LARGE][k] *= 2;
            else
                axes &= ~bit(k);
}

// A read whose neighbours along an axis are one element, as a group's scale is, moves few bytes.
static void find_shared_reads(Probe *probe) {
    const Sweep *sweep = probe->sweep;
    for (int i = 0; i < sweep->stream_count && i < 64; i++) {
        int64_t strides[MAX_RANK] = {0};
        probe_strides(probe, &sweep->streams[i], strides);
        if (axis_with_stride(sweep->streams[i].axes & probe->guessed, strides, 0) >= 0)
            probe->shared |= bit(i);
    }
}

void usual_guess(Probe *probe, Roles roles, int64_t row_length) {
    const Sweep *sweep = probe->sweep;
    probe->is_ordinary = true;
    probe->row = roles.row;
    guess_row(probe, roles.row, row_length);
    for (int k = 0; k < sweep->graph->axis_count; k++) {
        const Expr *length = sweep->lengths[k];
        bool is_inner = roles.inner & bit(k);
        if (sweep->axes & ~roles.row & bit(k) && !expr_is_const(length) &&
            (is_inner || !is_typical(sweep, k))) {
            probe->guessed |= bit(k);
            probe->lengths[SIZES_LARGE][k] = probe->lengths[SIZES_SMALL][k] = (double)max64(
                max64(length->low, 1), min64(is_inner ? ORDINARY_INNER : ORDINARY_OUTER, length->high));
        }
        probe->ordinary[k] = probe->lengths[SIZES_LARGE][k];
    }
    find_shared_reads(probe);
    probe->outer = probe->guessed & ~roles.inner;
    if (probe->outer & ~sweep->owned)
        probe->outer &= ~sweep->owned;
    grow(probe, probe->outer);
    grow(probe, probe->guessed);
}
