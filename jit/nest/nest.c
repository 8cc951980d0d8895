#include "jit/nest/nest.h"

#include "protocol/base/integers.h"

#include <string.h>

enum { MOST_SPLIT_ROUNDS = 8, STRIDE_SAMPLES = 5 };

// For a length such as `end - begin`, of variables that are taken to be equal. It may be all of a large move.
enum { UNKNOWN_LENGTH = 1 << 24 };

Expr *nest_index(const Nest *nest, int axis) {
    return expr_axis(nest->pool, axis, nest->axes[axis].length);
}

void nest_replace_axes(Nest *nest, Expr *const *values) {
    FOR_EACH_OPERAND (operand, nest) {
        NestOperand *o = &nest->operands[operand];
        o->access = access_substitute(nest->pool, o->access, values);
        for (int t = 0; o->terms && t < nest->term_count; t++)
            o->terms[t] = access_substitute(nest->pool, o->terms[t], values);
    }
    for (int t = 0; nest->has_term && t < nest->term_count; t++)
        nest->has_term[t] = expr_substitute(nest->pool, nest->has_term[t], values);
}

static void visit_nest(const Nest *nest, void (*visit)(Expr *node, void *context), void *context) {
    expr_begin_walk(nest->pool);
    FOR_EACH_OPERAND (operand, nest) {
        expr_visit(nest->pool, nest->operands[operand].access.offset, visit, context);
        expr_visit(nest->pool, nest->operands[operand].access.valid, visit, context);
    }
}

// Keeps the axes that `kept` lists, in that order. The others become 0.
static void select_axes(Nest *nest, const int *kept, int count) {
    Expr *values[MAX_RANK];
    Axis axes[MAX_RANK] = {{.length = expr_const(nest->pool, 1)}};
    for (int k = 0; k < nest->rank; k++)
        values[k] = expr_const(nest->pool, 0);
    for (int k = 0; k < count; k++) {
        axes[k] = nest->axes[kept[k]];
        values[kept[k]] = expr_axis(nest->pool, k, axes[k].length);
    }
    nest_replace_axes(nest, values);
    memcpy(nest->axes, axes, sizeof axes);
    nest->rank = count ? count : 1;
}

// Row-major views list their slowest dimension first; a nest, its fastest.
static void reverse_and_drop_unit_axes(Nest *nest) {
    int kept[MAX_RANK], count = 0;
    for (int k = nest->rank - 1; k >= 0; k--)
        if (!expr_is(nest->axes[k].length, 1))
            kept[count++] = k;
    select_axes(nest, kept, count);
}

typedef struct {
    Nest *nest;
    Expr *inner[MAX_RANK]; // for each axis, the length of the part to split off
} Splits;

// (c * i + ...) div d wants i split at d / gcd(c, d), or at as much of that as divides the axis.
static void propose_splits(Expr *e, void *context) {
    Splits *splits = context;
    ExprPool *pool = splits->nest->pool;
    if (e->op != EXPR_DIV && e->op != EXPR_MOD)
        return;
    for (int i = 0; i < expr_term_count(e->a); i++) {
        Term term = expr_term(e->a, i);
        if (term.atom->op != EXPR_AXIS || splits->inner[term.atom->number])
            continue;
        Expr *length = term.atom->a, *inner = expr_div_by(pool, e->b, gcd(expr_divisor(e->b), term.scale));
        if (expr_is_const(inner))
            inner = expr_const(pool, gcd(inner->number, expr_divisor(length)));
        if (!expr_is(inner, 1) && inner != length && inner->low >= 0 &&
            expr_exact_quotient(pool, length, inner))
            splits->inner[term.atom->number] = inner;
    }
}

static bool split_axes(Nest *nest) {
    ExprPool *pool = nest->pool;
    Splits splits = {.nest = nest};
    visit_nest(nest, propose_splits, &splits);
    Expr *values[MAX_RANK];
    int old_rank = nest->rank;
    for (int k = 0; k < old_rank; k++) {
        Expr *inner = splits.inner[k], *outer_index = expr_const(pool, 0);
        if (inner && nest->rank < MAX_RANK) {
            nest->axes[nest->rank].length = expr_exact_quotient(pool, nest->axes[k].length, inner);
            nest->axes[k].length = inner;
            outer_index = expr_mul(pool, nest_index(nest, nest->rank++), inner);
        }
        values[k] = expr_add(pool, outer_index, nest_index(nest, k));
    }
    nest_replace_axes(nest, values);
    return nest->rank > old_rank;
}

// The axis that an atom is, alone or times launch-time values; else -1.
static int linear_axis(const Expr *atom) {
    if (atom->op == EXPR_AXIS)
        return (int)atom->number;
    int axis = -1;
    for (int i = 0; atom->op == EXPR_PRODUCT && i < atom->count; i++) {
        const Expr *factor = atom->terms[i].atom;
        if (factor->varies && (factor->op != EXPR_AXIS || axis >= 0))
            return -1;
        axis = factor->varies ? (int)factor->number : axis;
    }
    return axis;
}

static void find_steps(Nest *nest, int operand) {
    ExprPool *pool = nest->pool;
    Expr *offset = nest->operands[operand].access.offset, *ones[MAX_RANK];
    uint64_t curved = 0;
    for (int k = 0; k < nest->rank; k++) {
        nest->axes[k].step[operand] = expr_const(pool, 0);
        ones[k] = expr_const(pool, 1);
    }
    for (int i = 0; i < expr_term_count(offset); i++) {
        Term term = expr_term(offset, i);
        int k = linear_axis(term.atom);
        if (k < 0) {
            curved |= term.atom->axes;
            continue;
        }
        Expr *step = expr_times(pool, expr_substitute(pool, term.atom, ones), term.scale);
        nest->axes[k].step[operand] = expr_add(pool, nest->axes[k].step[operand], step);
    }
    for (int k = 0; k < nest->rank; k++)
        if (curved & bit(k))
            nest->axes[k].step[operand] = NULL;
}

static int64_t evaluate_at(ExprPool *pool, Expr *e, const int64_t *axes) {
    expr_begin_walk(pool);
    return expr_evaluate(pool, e, &(Point){.axes = axes});
}

// The median size of a few steps along the axis, from scattered places.
static int64_t sample_stride(const Nest *nest, int operand, int axis) {
    int64_t steps[STRIDE_SAMPLES];
    Expr *offset = nest->operands[operand].access.offset;
    for (int i = 0; i < STRIDE_SAMPLES; i++) {
        int64_t at[MAX_RANK];
        for (int k = 0; k < nest->rank; k++)
            at[k] = floor_mod((nest->axes[k].size / (STRIDE_SAMPLES + 1) | 1) * (i + 1) + k,
                              nest->axes[k].size - 1);
        int64_t before = evaluate_at(nest->pool, offset, at);
        at[axis]++;
        int64_t step = abs64(saturate((__int128)evaluate_at(nest->pool, offset, at) - before));
        int place = i;
        for (; place > 0 && steps[place - 1] > step; place--)
            steps[place] = steps[place - 1];
        steps[place] = step;
    }
    return steps[STRIDE_SAMPLES / 2];
}

static void measure(Nest *nest) {
    for (int k = 0; k < nest->rank; k++) {
        Axis *axis = &nest->axes[k];
        axis->size = evaluate_at(nest->pool, axis->length, NULL);
        if (axis->size < 1) // the typical values do not go together
            axis->size = max64(1, min64(axis->length->high, UNKNOWN_LENGTH));
    }
    FOR_EACH_OPERAND (operand, nest) {
        find_steps(nest, operand);
        for (int k = 0; k < nest->rank; k++) {
            Expr *step = nest->axes[k].step[operand];
            nest->axes[k].stride[operand] =
                step ? abs64(evaluate_at(nest->pool, step, NULL)) : sample_stride(nest, operand, k);
        }
    }
}

// The order of a move's elements is free, so every axis may as well climb through the destination.
static void flip_descending_axes(Nest *nest) {
    Expr *values[MAX_RANK];
    find_steps(nest, DST);
    for (int k = 0; k < nest->rank; k++) {
        const Axis *axis = &nest->axes[k];
        values[k] = nest_index(nest, k);
        if (axis->step[DST] && axis->step[DST]->high < 0)
            values[k] = expr_sub(nest->pool, expr_plus(nest->pool, axis->length, -1), values[k]);
    }
    nest_replace_axes(nest, values);
}

static void sort_by_stride(const Nest *nest, int operand, int *order) {
    for (int k = 0; k < nest->rank; k++) {
        uint64_t key = (uint64_t)nest->axes[k].stride[operand] - 1; // a stride of 0 wraps to the end
        int place = k;
        for (; place > 0 && (uint64_t)nest->axes[order[place - 1]].stride[operand] - 1 > key; place--)
            order[place] = order[place - 1];
        order[place] = k;
    }
}

static bool can_fuse(const Nest *nest, int inner, int outer) {
    if (nest->has_term && nest->has_term[0]->axes & (bit(inner) | bit(outer)))
        return false;
    FOR_EACH_OPERAND (operand, nest) {
        Expr *low = nest->axes[inner].step[operand], *high = nest->axes[outer].step[operand];
        if (!low || !high || nest->operands[operand].access.valid->axes & (bit(inner) | bit(outer)) ||
            high != expr_mul(nest->pool, low, nest->axes[inner].length))
            return false;
    }
    return true;
}

// A fused axis has the inner one's steps, so lengthening that and dropping the outer one is all it takes.
static void sort_and_fuse_axes(Nest *nest) {
    int order[MAX_RANK], kept[MAX_RANK], count = 0;
    sort_by_stride(nest, DST, order);
    for (int i = 0; i < nest->rank; i++)
        if (count && can_fuse(nest, kept[count - 1], order[i])) {
            Axis *inner = &nest->axes[kept[count - 1]];
            inner->length = expr_mul(nest->pool, inner->length, nest->axes[order[i]].length);
        } else if (!expr_is(nest->axes[order[i]].length, 1)) {
            kept[count++] = order[i];
        }
    select_axes(nest, kept, count);
}

static void count_node(Expr *e, void *context) {
    *(int *)context += e->varies && e->op != EXPR_AXIS;
}

// Where a table picks many of a short row's columns and the move then transposes them, a tile along the
// table's axis reads that row as if in order. Neighbouring lanes share a tiny row's line anyway.
static void follow_picked_columns(Nest *nest) {
    enum { TINY_ROW_BYTES = 32, LONGEST_ROW_BYTES = 16 << 10, SPARSEST = 4 };
    Expr *offset = nest->operands[SRC].access.offset;
    for (int i = 0; i < expr_term_count(offset); i++) {
        Term term = expr_term(offset, i);
        if (term.atom->op != EXPR_LOOKUP || __builtin_popcountll(term.atom->axes) != 1)
            continue;
        Axis *axis = &nest->axes[__builtin_ctzll(term.atom->axes)];
        int64_t stride = abs64(term.scale), row = saturating_product(stride, term.atom->high + 1);
        int64_t bytes = saturating_product(row, nest->operands[SRC].size);
        if (axis != nest->axes && bytes > TINY_ROW_BYTES && bytes <= LONGEST_ROW_BYTES &&
            row <= nest->axes[0].stride[SRC] && term.atom->high / SPARSEST < axis->size)
            axis->stride[SRC] = stride;
    }
}

static void finish(Nest *nest) {
    measure(nest);
    follow_picked_columns(nest);
    FOR_EACH_READ (operand, nest)
        sort_by_stride(nest, operand, nest->operands[operand].order);
    for (int k = 0; k < nest->rank; k++)
        nest->operands[DST].order[k] = k;
    nest->complexity = 0;
    visit_nest(nest, count_node, &nest->complexity);
}

static NestOperand lower_operand(ExprPool *pool, const View *view) {
    return (NestOperand){.view = view, .size = DTYPES[view->dtype].size, .access = lower_view(pool, view)};
}

Nest *nest_build(ExprPool *pool, const Request *request, int move, bool rewrite) {
    const Graph *graph = request->moves[move].graph;
    Nest *nest = ARENA_NEW(pool->arena, Nest, 1);
    nest->pool = pool;
    nest->move = move;
    nest->term_count = 1;
    nest->values = values_of(graph);
    nest->rank = graph->axis_count;
    for (int k = 0; k < nest->rank; k++)
        nest->axes[k].length = expr_from_value(pool, graph->axes[k].length);
    const View *written = operand_view(graph, nest->values.read_count);
    for (; nest->read_count < nest->values.read_count; nest->read_count++)
        nest->operands[nest->read_count] = lower_operand(pool, operand_view(graph, nest->read_count));
    if (nest->read_count == 0)
        nest->operands[nest->read_count++] = (NestOperand){
            .size = DTYPES[written->dtype].size, .access = {expr_const(pool, 0), expr_const(pool, 0)}};
    nest->operands[DST] = lower_operand(pool, written);
    FOR_EACH_OPERAND (operand, nest) {
        NestOperand *own = &nest->operands[operand];
        int skew = own->view ? request->buffers[own->view->buffer].skew : 0;
        own->skew = skew % own->size ? 0 : skew / own->size;
    }
    nest->is_empty = expr_is(nest->operands[DST].access.valid, 0);
    if (nest->is_empty)
        return nest;

    reverse_and_drop_unit_axes(nest);
    if (rewrite) {
        for (int round = 0; round < MOST_SPLIT_ROUNDS && split_axes(nest);)
            round++;
        flip_descending_axes(nest);
        measure(nest);
        sort_and_fuse_axes(nest);
    }
    finish(nest);
    return nest;
}

static void drop_unit_axes(Nest *nest) {
    int kept[MAX_RANK], count = 0;
    for (int k = 0; k < nest->rank; k++)
        if (!expr_is(nest->axes[k].length, 1))
            kept[count++] = k;
    select_axes(nest, kept, count);
}

void nest_restore(Nest *nest) {
    drop_unit_axes(nest);
    if (nest->term_count == 1) {
        measure(nest);
        sort_and_fuse_axes(nest);
    }
    finish(nest);
}

Expr *nest_split_axis(Nest *nest, int axis, int64_t length) {
    ExprPool *pool = nest->pool;
    ARENA_ASSERT(pool->arena, nest->rank < MAX_RANK);
    Expr *values[MAX_RANK], *whole = nest->axes[axis].length;
    nest->axes[axis].length = expr_const(pool, length);
    nest->axes[nest->rank++] =
        (Axis){.length = expr_div_by(pool, expr_plus(pool, whole, length - 1), length)};
    for (int k = 0; k < nest->rank; k++)
        values[k] = nest_index(nest, k);
    values[axis] = expr_add(pool, values[axis], expr_times(pool, values[nest->rank - 1], length));
    nest_replace_axes(nest, values);
    return expr_divisor(whole) % length == 0 ? expr_const(pool, 1) : expr_less(pool, values[axis], whole);
}

// Makes the first of an operand's `count` fastest axes stand for them all.
static void merge_axes(Nest *nest, int operand, int count) {
    ARENA_ASSERT(nest->pool->arena, count >= 1 && count <= nest->rank);
    const int *axes = nest->operands[operand].order;
    Expr *values[MAX_RANK], *lengths[MAX_RANK] = {0}, *digits[MAX_RANK],
                            *length = nest_run_length(nest, operand, count);
    for (int k = 0; k < nest->rank; k++)
        values[k] = nest_index(nest, k);
    for (int i = 0; i < count; i++) {
        lengths[i] = nest->axes[axes[i]].length;
        nest->axes[axes[i]].length = i ? expr_const(nest->pool, 1) : length;
    }
    expr_unflatten(nest->pool, nest_index(nest, axes[0]), lengths, count, digits);
    for (int i = 0; i < count; i++)
        values[axes[i]] = digits[i];
    // In its own operand the merged axis is linear by construction, whether or not the rules could see it.
    Expr *own[MAX_RANK];
    memcpy(own, values, sizeof own);
    for (int i = 0; i < count; i++)
        own[axes[i]] = nest_index(nest, axes[i]);
    FOR_EACH_OPERAND (each, nest)
        nest->operands[each].access =
            access_substitute(nest->pool, nest->operands[each].access, each == operand ? own : values);
}

Nest *nest_merge(const Nest *nest, int dst_axes, int src_axes) {
    Nest *merged = arena_copy(nest->pool->arena, nest, 1, sizeof *nest);
    merged->merged_dst = dst_axes;
    merged->merged_src = src_axes;
    merge_axes(merged, DST, dst_axes);
    merge_axes(merged, SRC, src_axes);
    drop_unit_axes(merged);
    finish(merged);
    return merged;
}

bool nest_is_broken(const Nest *nest, int axis, int operand) {
    return nest->merged_dst && !nest->axes[axis].step[operand];
}

int nest_contiguous_axes(const Nest *nest, int operand) {
    Expr *length = expr_const(nest->pool, 1);
    for (int i = 0; i < nest->rank; i++) {
        int k = nest->operands[operand].order[i];
        if (nest->axes[k].step[operand] != length || nest->operands[operand].access.valid->axes & bit(k))
            return i;
        length = expr_mul(nest->pool, length, nest->axes[k].length);
    }
    return nest->rank;
}

int64_t nest_row_alignment(const Nest *nest, int operand, int count) {
    uint64_t run = 0;
    for (int i = 0; i < count; i++)
        run |= bit(nest->operands[operand].order[i]);
    Expr *offset = nest->operands[operand].access.offset;
    int64_t alignment = abs64(saturate((__int128)expr_constant(offset) + nest->operands[operand].skew));
    for (int i = 0; i < expr_term_count(offset); i++) {
        Term term = expr_term(offset, i);
        int k = linear_axis(term.atom);
        if (k < 0 || !(run & bit(k)))
            alignment = gcd(alignment, term.scale);
    }
    return alignment;
}

Expr *nest_run_length(const Nest *nest, int operand, int count) {
    Expr *length = expr_const(nest->pool, 1);
    for (int i = 0; i < count; i++)
        length = expr_mul(nest->pool, length, nest->axes[nest->operands[operand].order[i]].length);
    return length;
}
