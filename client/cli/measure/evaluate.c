#include "client/cli/measure/evaluate.h"

#include "protocol/base/integers.h"
#include "protocol/request/compute.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Twice what docs/formulas.md allows the approximate functions, which covers the host's own rounding.
static const double RELATIVE_ERROR = 4e-6, ABSOLUTE_ERROR = 4e-7;

static const Estimate UNKNOWN = {.known = KNOWN_NOT};

static Estimate exactly(Bits bits) {
    return (Estimate){KNOWN_EXACTLY, bits, bits};
}

static double number_of(const Node *node, Bits bits) {
    return number_decode((uint64_t)bits, node_storage(node));
}

static Estimate between(const Node *node, double low, double high) {
    Estimate range = {KNOWN_RANGE, number_encode_float(low, node_storage(node)),
                      number_encode_float(high, node_storage(node))};
    return isfinite(number_of(node, range.low)) && isfinite(number_of(node, range.high)) ? range : UNKNOWN;
}

static int64_t length_of(const Evaluator *e, int axis) {
    return e->trial->results[e->graph->axes[axis].length];
}

Evaluator evaluator_new(Arena *arena, const Trial *trial, const Graph *graph) {
    return (Evaluator){trial, graph, .clock = 1, .computed_at = ARENA_NEW(arena, int64_t, graph->node_count),
                       .estimates = ARENA_NEW(arena, Estimate, graph->node_count)};
}

void evaluator_restart(Evaluator *e, int64_t steps) {
    memset(e->point, 0, sizeof e->point);
    memset(e->computed_at, 0, (size_t)e->graph->node_count * sizeof *e->computed_at);
    e->steps_left = steps;
}

void evaluator_move(Evaluator *e, int axis, int64_t index) {
    if (e->point[axis] != index)
        e->moved_at[axis] = ++e->clock;
    e->point[axis] = index;
}

bool evaluator_advance(Evaluator *e, uint64_t axes) {
    for (; axes; axes &= axes - 1) {
        int axis = __builtin_ctzll(axes);
        bool goes_on = e->point[axis] + 1 < length_of(e, axis);
        evaluator_move(e, axis, goes_on ? e->point[axis] + 1 : 0);
        if (goes_on)
            return true;
    }
    return false;
}

int64_t evaluator_count(const Evaluator *e, uint64_t axes) {
    int64_t count = 1;
    for (; axes; axes &= axes - 1)
        count = saturating_product(count, length_of(e, __builtin_ctzll(axes)));
    return count;
}

bool evaluate_place(Evaluator *e, int operand, int64_t *element) {
    const View *view = operand_view(e->graph, operand);
    int64_t index[MAX_RANK];
    for (int dim = 0; dim < view->shape.rank; dim++) {
        Estimate subscript = evaluate(e, e->graph->operands[operand].subscripts[dim]);
        if (subscript.known != KNOWN_EXACTLY)
            return false;
        index[dim] = (int64_t)subscript.low;
    }
    *element = trial_locate(e->trial, view, index);
    return true;
}

static Bits element_at(const Evaluator *e, const GraphView *view, int64_t element) {
    if (element < 0)
        return (uint64_t)e->trial->results[view->pad_bits];
    return contents_element(&e->trial->contents[view->view.buffer], element, view->view.dtype);
}

static Estimate evaluate_access(Evaluator *e, const Node *node) {
    int64_t element;
    if (!evaluate_place(e, (int)node->number, &element))
        return UNKNOWN;
    const GraphView *view = &e->graph->views[e->graph->operands[node->number].view];
    return exactly(node->op == NODE_VALID ? element >= 0 : element_at(e, view, element));
}

static Estimate evaluate_segment(Evaluator *e, const Node *node) {
    const GraphView *view = &e->graph->views[node->number];
    Estimate position = evaluate(e, node->a);
    int64_t below = -1, above = e->trial->results[view->view.shape.lengths[0]];
    while (above - below > 1) {
        int64_t middle = below + (above - below) / 2;
        Bits entry = element_at(e, view, trial_locate(e->trial, &view->view, &middle));
        if ((int64_t)number_cast((uint64_t)entry, view->view.dtype, DTYPE_I64, false) <=
            (int64_t)position.low)
            below = middle;
        else
            above = middle;
    }
    return position.known == KNOWN_EXACTLY ? exactly((uint64_t)below) : UNKNOWN;
}

static bool holds_zero(const Node *node, Estimate range) {
    return range.known == KNOWN_RANGE && number_of(node, range.low) <= 0 && number_of(node, range.high) >= 0;
}

// Whether the operation's extremes, over ranges of its inputs, are at their ends or at zero.
static bool is_monotonic(const Node *node, Estimate a, Estimate b) {
    if (node->op == NODE_REINTERPRET || (node->op == NODE_ENCODE && DTYPES[node->dtype].kind == KIND_COMPLEX))
        return false;
    if (node->op == NODE_ENCODE && node->a->type == TYPE_INTEGER) // which could wrap
        return number_float_fits(number_of(node->a, a.low), node->dtype) &&
               number_float_fits(number_of(node->a, a.high), node->dtype);
    if (node->a->type == TYPE_INTEGER)
        return node->op == NODE_CONVERT;
    if (node->op == NODE_EQUAL || node->op == NODE_NOT_EQUAL)
        return number_of(node->a, a.high) < number_of(node->a, b.low) ||
               number_of(node->a, b.high) < number_of(node->a, a.low);
    return node->op != NODE_DIV || !holds_zero(node->a, b);
}

// A function of one value, or of two of one type.
static Estimate compute(const Node *node, Estimate a, Estimate b) {
    if (a.known == KNOWN_EXACTLY && b.known == KNOWN_EXACTLY) {
        bool shows_payload = node->op == NODE_REINTERPRET && isnan(number_of(node->a, a.low));
        return shows_payload ? UNKNOWN : exactly(node_compute(node, a.low, b.low, 0));
    }
    if (a.known == KNOWN_NOT || b.known == KNOWN_NOT || !is_monotonic(node, a, b))
        return UNKNOWN;
    const Bits lefts[] = {a.low, a.high, holds_zero(node->a, a) ? 0 : a.low};
    const Bits rights[] = {b.low, b.high, holds_zero(node->a, b) ? 0 : b.low};
    Estimate range = exactly(node_compute(node, a.low, b.low, 0));
    for (int corner = 0; corner < 9; corner++) {
        Bits result = node_compute(node, lefts[corner / 3], rights[corner % 3], 0);
        if (isnan(number_of(node, result)))
            return UNKNOWN;
        if (number_of(node, result) < number_of(node, range.low))
            range.low = result;
        if (number_of(node, result) > number_of(node, range.high))
            range.high = result;
    }
    // A float's zero may still have either sign.
    bool is_float = DTYPES[node_storage(node)].kind == KIND_FLOAT;
    if (range.low != range.high || (is_float && number_of(node, range.low) == 0))
        range.known = KNOWN_RANGE;
    return range;
}

static Estimate approximate(const Node *node, Estimate a) {
    Estimate ideal = compute(node, a, exactly(0));
    double low = number_of(node, ideal.low), high = number_of(node, ideal.high);
    double largest = larger(fabs(number_of(node, a.low)), fabs(number_of(node, a.high)));
    double smallest = smaller(fabs(number_of(node, a.low)), fabs(number_of(node, a.high)));
    if (ideal.known == KNOWN_NOT || (smallest > 0 && smallest < FLT_MIN)) // a subnormal may flush
        return UNKNOWN;
    double relative = RELATIVE_ERROR * (node->op == NODE_EXP ? 1 + largest : 1);
    double absolute = node->op == NODE_EXP || node->op == NODE_RSQRT ? FLT_MIN : ABSOLUTE_ERROR;
    return between(node, low - relative * fabs(low) - absolute, high + relative * fabs(high) + absolute);
}

// In any order, n additions err by less than n * epsilon of the sum of the magnitudes, while that factor is
// small.
static Estimate sum_reals(Evaluator *e, const Node *node) {
    double error =
        (double)evaluator_count(e, node->over) * (node->type == TYPE_F32 ? FLT_EPSILON : DBL_EPSILON);
    long double low = 0, high = 0, magnitudes = 0;
    do {
        Estimate term = evaluate(e, node->a);
        if (term.known == KNOWN_NOT || error > 1)
            return UNKNOWN;
        low += number_of(node, term.low);
        high += number_of(node, term.high);
        magnitudes += larger(fabs(number_of(node, term.low)), fabs(number_of(node, term.high)));
    } while (evaluator_advance(e, node->over));
    if (between(node, 0, 2 * (double)magnitudes).known == KNOWN_NOT) // a partial sum could overflow
        return UNKNOWN;
    return between(node, (double)(low - error * magnitudes), (double)(high + error * magnitudes));
}

static Estimate fold(Evaluator *e, const Node *node) {
    Estimate result = evaluate(e, node->a);
    while (result.known != KNOWN_NOT && evaluator_advance(e, node->over))
        result = compute(node, result, evaluate(e, node->a));
    return result;
}

static Estimate evaluate_reduction(Evaluator *e, const Node *node) {
    int64_t count = evaluator_count(e, node->over), saved[MAX_RANK] = {0};
    if (count == 0)
        return exactly(node_empty_reduction(node));
    if (count > e->steps_left)
        return UNKNOWN;
    for (int axis = 0; axis < e->graph->axis_count; axis++) {
        saved[axis] = e->point[axis];
        if (node->over & bit(axis))
            evaluator_move(e, axis, 0);
    }
    Estimate result = node_is_approximate(node) ? sum_reals(e, node) : fold(e, node);
    for (int axis = 0; axis < e->graph->axis_count; axis++)
        evaluator_move(e, axis, saved[axis]);
    return result;
}

static Estimate evaluate_anew(Evaluator *e, const Node *node) {
    if (node->op == NODE_CONST)
        return exactly((uint64_t)node->number);
    if (node->op == NODE_LAUNCH)
        return exactly((uint64_t)e->trial->results[node->number]);
    if (node->op == NODE_AXIS)
        return exactly((uint64_t)e->point[node->number]);
    if (node->op == NODE_READ || node->op == NODE_VALID)
        return evaluate_access(e, node);
    if (node->op == NODE_SEGMENT)
        return evaluate_segment(e, node);
    if (node_is_reduction(node))
        return evaluate_reduction(e, node);
    Estimate a = evaluate(e, node->a);
    if (node->op == NODE_WHERE)
        return a.known == KNOWN_EXACTLY ? evaluate(e, a.low ? node->b : node->c) : UNKNOWN;
    if (node_is_approximate(node))
        return approximate(node, a);
    return compute(node, a, node->b ? evaluate(e, node->b) : exactly(0));
}

Estimate evaluate(Evaluator *e, const Node *node) {
    if (--e->steps_left < 0)
        return UNKNOWN;
    int64_t needed_since = 1;
    for (uint64_t axes = node->axes; axes; axes &= axes - 1)
        needed_since = max64(needed_since, e->moved_at[__builtin_ctzll(axes)]);
    if (e->computed_at[node->id] < needed_since) {
        e->estimates[node->id] = evaluate_anew(e, node);
        e->computed_at[node->id] = e->clock;
    }
    return e->estimates[node->id];
}
