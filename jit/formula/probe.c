#include "jit/formula/probe.h"

#include "protocol/base/integers.h"
#include "protocol/request/compute.h"

// What a variable is taken to be. A large one grows further if the sweep would have few points.
static const int64_t ASSUMED[SIZES_COUNT] = {[SIZES_LARGE] = 1 << 14, [SIZES_SMALL] = 16};

// Under beliefs, the units in a variable while offsets are found: many, unless it is the size of a group.
enum { ODD_UNITS = 1025, GROUP_UNITS = 9 };

static int64_t evaluate(ExprPool *pool, Expr *e, const int64_t *variables, const int64_t *axes) {
    expr_begin_walk(pool);
    return expr_evaluate(pool, e, &(Point){.axes = axes, .variables = variables});
}

// A table whose entries are split into a page and a place in it is taken to fill its pages in order, as a
// prefill does. Any plan is right for any entries.
static void find_paged_tables(Probe *probe) {
    const Sweep *sweep = probe->sweep;
    probe->counts_up = ARENA_NEW(sweep->pool->arena, bool, sweep->graph->node_count);
    for (int i = 0; i < sweep->node_count; i++) {
        const Node *node = sweep->nodes[i];
        if (node->op == NODE_MOD && node->a->op == NODE_DECODE && __builtin_popcountll(node->a->axes) == 1 &&
            !node->b->axes)
            probe->counts_up[node->a->id] = true;
    }
}

// Sets the lengths at these sizes, and gives their product.
static double assume(Probe *probe, Sizes sizes, int64_t assumed) {
    const Sweep *sweep = probe->sweep;
    const Program *program = sweep->pool->program;
    int64_t values[MAX_VARIABLES] = {0};
    for (int i = 0; i < program->variable_count; i++) {
        const Variable *variable = &program->variables[i];
        if (variable->is_float)
            continue;
        int64_t value = max64(min64(max64(assumed, variable->multiple), variable->max), variable->min);
        values[i] = variable->has_typical ? variable->typical : value;
        if (sizes == SIZES_LARGE)
            probe->variables[i] = saturating_product(values[i] / variable->multiple | 1, variable->multiple);
    }
    double points = 1;
    for (int k = 0; k < sweep->graph->axis_count; k++) {
        probe->lengths[sizes][k] = (double)max64(1, evaluate(sweep->pool, sweep->lengths[k], values, NULL));
        points *= sweep->axes & bit(k) ? probe->lengths[sizes][k] : 1;
    }
    return points;
}

Probe *probe_new(const Sweep *sweep) {
    ExprPool *pool = sweep->pool;
    Probe *probe = ARENA_NEW(pool->arena, Probe, 1);
    probe->sweep = sweep;
    probe->values = ARENA_NEW(pool->arena, int64_t, sweep->graph->node_count);
    probe->found_at = ARENA_NEW(pool->arena, int, sweep->graph->node_count);
    find_paged_tables(probe);
    assume(probe, SIZES_SMALL, ASSUMED[SIZES_SMALL]);
    int64_t large = ASSUMED[SIZES_LARGE];
    while (assume(probe, SIZES_LARGE, large) < MANY_POINTS && (double)large < MANY_POINTS)
        large *= 4;
    probe_believe(probe, sweep->beliefs);
    return probe;
}

// The variables that divide subscripts and are no axis's length.
static uint64_t group_sizes(const Sweep *sweep) {
    uint64_t variables = 0;
    for (int i = 0; i < sweep->node_count; i++) {
        Expr *divisor = launch_divisor(sweep, sweep->nodes[i]);
        variables |= divisor ? variables_in(sweep->pool, divisor) : 0;
    }
    for (int k = 0; k < sweep->graph->axis_count; k++)
        variables &= ~variables_in(sweep->pool, sweep->lengths[k]);
    return variables;
}

void probe_believe(Probe *probe, const Belief *beliefs) {
    const Sweep *sweep = probe->sweep;
    const Program *program = sweep->pool->program;
    uint64_t groups = group_sizes(sweep);
    for (int i = 0; beliefs && i < program->variable_count; i++) {
        const Variable *variable = &program->variables[i];
        int64_t unit = belief_unit(variable, beliefs[i]);
        int64_t units = min64(groups & bit(i) ? GROUP_UNITS : ODD_UNITS, variable->max / unit) | 1;
        probe->variables[i] = beliefs[i].is_pinned ? variable->typical : saturating_product(units, unit);
    }
    for (int k = 0; k < sweep->graph->axis_count; k++)
        probe->odd_lengths[k] = max64(1, probe_value(probe, sweep->lengths[k]));
}

double probe_points(const Probe *probe, uint64_t axes) {
    double points = 1;
    for (; axes; axes &= axes - 1)
        points *= probe->lengths[SIZES_LARGE][__builtin_ctzll(axes)];
    return points;
}

int64_t probe_value(const Probe *probe, Expr *e) {
    return evaluate(probe->sweep->pool, e, probe->variables, NULL);
}

// Odd at the origin and even elsewhere, so that no stride looks better aligned than it is.
static int64_t scattered(const Node *node, const int64_t *point) {
    uint64_t hash = 0;
    for (uint64_t axes = node->axes; axes; axes &= axes - 1)
        hash = (hash + (uint64_t)point[__builtin_ctzll(axes)]) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ? 2 * (int64_t)((hash >> 40) * (uint64_t)(node->id + 1) % 4093) + 64 : 1;
}

// Not the approximate functions, so that no plan depends on the host's libm.
static bool is_computable(const Sweep *sweep, const Node *node) {
    if (node->op < NODE_DECODE || node_is_reduction(node) || node_is_approximate(node))
        return false;
    return node->a->type == TYPE_INTEGER || sweep->facts[node->id].depth == 0;
}

static int64_t value_at(Probe *probe, const Node *node, const int64_t *point) {
    if (probe->found_at[node->id] == probe->point_count)
        return probe->values[node->id];
    Expr *index = probe->sweep->facts[node->id].index;
    int64_t value = scattered(node, point);
    if (probe->counts_up[node->id]) {
        value = point[__builtin_ctzll(node->axes)];
    } else if (index) {
        value = evaluate(probe->sweep->pool, index, probe->variables, point);
    } else if (node->op == NODE_CONST) {
        value = node->number;
    } else if (node->op == NODE_LAUNCH) {
        value = (int64_t)number_encode_float(1, node->dtype);
    } else if (is_computable(probe->sweep, node)) {
        const Node *inputs[] = {node->a, node->b, node->c};
        uint64_t known[3] = {0};
        for (int i = 0; i < 3 && inputs[i]; i++)
            known[i] = (uint64_t)value_at(probe, inputs[i], point);
        value = (int64_t)node_compute(node, known[0], known[1], known[2]);
    }
    probe->found_at[node->id] = probe->point_count;
    return probe->values[node->id] = value;
}

int64_t probe_offset(Probe *probe, int operand, const int64_t *point) {
    enum { PART_SPACING = 1 << 30 };
    const Sweep *sweep = probe->sweep;
    const Operand *own = &sweep->graph->operands[operand];
    int64_t subscripts[MAX_RANK] = {0};
    probe->point_count++;
    for (int dim = 0; dim < operand_view(sweep->graph, operand)->shape.rank; dim++)
        subscripts[dim] = value_at(probe, own->subscripts[dim], point) % INT32_MAX;
    Site site = sweep->views[own->view];
    int64_t part =
        site.part ? evaluate(sweep->pool, site.part, probe->variables, subscripts) % PART_SPACING : 0;
    return evaluate(sweep->pool, site.offset, probe->variables, subscripts) % (INT64_MAX / 8) +
           part * PART_SPACING;
}

int probe_strides(Probe *probe, const Stream *stream, int64_t strides[MAX_RANK]) {
    int operand = stream_operand(probe->sweep, stream, 0), fastest = -1;
    int64_t point[MAX_RANK] = {0}, origin = probe_offset(probe, operand, point);
    for (uint64_t rest = probe->sweep->axes; rest; rest &= rest - 1) {
        int k = __builtin_ctzll(rest);
        point[k] = 1;
        strides[k] = abs64(probe_offset(probe, operand, point) - origin);
        point[k] = 0;
        if (strides[k] && (fastest < 0 || strides[k] < strides[fastest]))
            fastest = k;
    }
    return fastest;
}
