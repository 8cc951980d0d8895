#include "jit/nest/terms.h"

#include "protocol/base/integers.h"

// Short axes are summed whole, up to MOST_TERMS. Of a long one a thread takes a part, so that it has about
// USUAL_TERMS, and several threads add to the element.
enum { MOST_TERMS = 32, USUAL_TERMS = 16, USUAL_NARROW_TERMS = 8 };

static void own_indices(const Nest *nest, Expr **values) {
    for (int k = 0; k < nest->rank; k++)
        values[k] = nest_index(nest, k);
}

static bool is_ignored(const Nest *nest, int axis) {
    Access dst = nest->operands[DST].access;
    return !((dst.offset->axes | dst.valid->axes) & bit(axis));
}

static void require_of_terms(Nest *nest, Expr *condition) {
    nest->has_term[0] = expr_and(nest->pool, nest->has_term[0], condition);
}

// The s for which the destination depends on i + s * j and windows overlap, or 0.
static int64_t window_step(const Nest *nest, int i, int j) {
    Expr *near = nest->axes[i].step[DST], *far = nest->axes[j].step[DST], *length = nest->axes[i].length;
    Expr *ratio = near && far && !expr_is(near, 0) ? expr_exact_quotient(nest->pool, far, near) : NULL;
    if (!ratio || !expr_is_const(ratio) || ratio->number < 1 || ratio->number >= nest->axes[i].size)
        return 0;
    // Windows that might be shorter than the step could leave elements that nothing is added to.
    return ratio->number == 1 || length->low >= ratio->number ? ratio->number : 0;
}

// The number of terms along a window's tap; as good as endless if that is a variable.
static int64_t fixed_count(const Expr *length, int64_t step) {
    return expr_is_const(length) ? ceil_div(length->number, step) : INT64_MAX;
}

// Axis i becomes y = i + s * j, and axis j the terms of each y. It fails if the destination's condition does
// not follow.
static bool turn_windows(Nest *nest, int i, int j, int64_t s) {
    ExprPool *pool = nest->pool;
    Expr *inner = nest->axes[i].length, *outer = nest->axes[j].length, *values[MAX_RANK],
         *one = expr_const(pool, 1);
    int64_t terms = min64(fixed_count(inner, s), fixed_count(outer, 1));
    if (terms > MOST_TERMS)
        return false;
    Expr *span = expr_add(pool, inner, expr_times(pool, expr_plus(pool, outer, -1), s));
    Expr *is_any = expr_min(pool, expr_min(pool, inner, outer), one);
    if (inner->low < 1 || outer->low < 1)
        span = expr_max(pool, expr_min(pool, span, expr_times(pool, is_any, max64(span->high, 0))),
                        expr_const(pool, 0));
    own_indices(nest, values);
    Expr *y = expr_axis(pool, i, span), *term = expr_axis(pool, j, expr_const(pool, terms));
    values[j] = expr_is(outer, terms) ? term : expr_sub(pool, expr_div_by(pool, y, s), term);
    values[i] = expr_sub(pool, y, expr_times(pool, values[j], s));
    Access dst = access_substitute(pool, nest->operands[DST].access, values);
    if ((dst.offset->axes | dst.valid->axes) & bit(j))
        return false;
    nest->axes[i].length = span;
    nest->axes[j].length = expr_const(pool, terms);
    nest_replace_axes(nest, values);
    require_of_terms(
        nest, expr_and(pool, expr_inside(pool, values[i], inner), expr_inside(pool, values[j], outer)));
    return true;
}

// Padding leaves the destination valid in a range of the axis. Shortening the axis to that range spares the
// tests, and lets whole vectors be added.
static void trim_axis(Nest *nest, int axis) {
    ExprPool *pool = nest->pool;
    Access *dst = &nest->operands[DST].access;
    Expr *index = nest_index(nest, axis), *valid = dst->valid, *values[MAX_RANK];
    Expr *begin = expr_const(pool, 0), *end = nest->axes[axis].length;
    for (int i = 0; i < expr_test_count(valid); i++) {
        Expr *test = expr_test(valid, i);
        if (test->op != EXPR_NON_NEGATIVE)
            continue;
        Expr *lowest = expr_sub(pool, index, test->a), *highest = expr_add(pool, test->a, index);
        if (!lowest->varies)
            begin = expr_max(pool, begin, lowest);
        else if (!highest->varies)
            end = expr_min(pool, end, expr_plus(pool, highest, 1));
        else
            continue;
        dst->valid = expr_given(pool, dst->valid, test);
    }
    nest->axes[axis].length = expr_max(pool, expr_sub(pool, end, begin), expr_const(pool, 0));
    own_indices(nest, values);
    values[axis] = expr_add(pool, nest_index(nest, axis), begin);
    nest_replace_axes(nest, values);
}

static bool turn_some_windows(Nest *nest) {
    for (int i = 0; i < nest->rank; i++)
        for (int j = 0; j < nest->rank; j++) {
            int64_t step = i == j ? 0 : window_step(nest, i, j);
            if (step && turn_windows(nest, i, j, step)) {
                trim_axis(nest, i);
                nest_restore(nest);
                return true;
            }
        }
    return false;
}

// Lists the axes to sum along, the source's fastest first, and returns how many.
static int choose_axes(Nest *nest, int *axes) {
    int usual = nest->operands[DST].size < 4 ? USUAL_NARROW_TERMS : USUAL_TERMS, count = 0;
    int64_t terms = 1;
    for (int i = 0, rank = nest->rank; i < rank; i++) {
        int k = nest->operands[SRC].order[i];
        Expr *length = nest->axes[k].length;
        if (!is_ignored(nest, k) || length->high < 2)
            continue;
        if (!expr_is_const(length) || length->number > MOST_TERMS / terms) {
            if (usual / terms < 2 || nest->rank == MAX_RANK)
                continue;
            require_of_terms(nest, nest_split_axis(nest, k, min64(usual / terms, length->high)));
        }
        terms *= nest->axes[k].length->number;
        axes[count++] = k;
    }
    return count;
}

static void list_terms(Nest *nest, const int *axes, int count) {
    ExprPool *pool = nest->pool;
    Expr *lengths[MAX_RANK], *digits[MAX_RANK], *values[MAX_RANK], *exists = nest->has_term[0];
    own_indices(nest, values);
    for (int i = 0; i < count; i++) {
        lengths[i] = nest->axes[axes[i]].length;
        nest->term_count *= (int)lengths[i]->number;
        nest->axes[axes[i]].length = expr_const(pool, 1);
    }
    nest->has_term = ARENA_NEW(pool->arena, Expr *, nest->term_count);
    FOR_EACH_READ (operand, nest)
        nest->operands[operand].terms = ARENA_NEW(pool->arena, Access, nest->term_count);
    for (int t = 0; t < nest->term_count; t++) {
        expr_unflatten(pool, expr_const(pool, t), lengths, count, digits);
        for (int i = 0; i < count; i++)
            values[axes[i]] = digits[i];
        nest->has_term[t] = expr_substitute(pool, exists, values);
        FOR_EACH_READ (operand, nest)
            nest->operands[operand].terms[t] =
                access_substitute(pool, nest->operands[operand].access, values);
    }
    // The middle term stands for them all, or failing that any that is read somewhere.
    FOR_EACH_READ (operand, nest) {
        NestOperand *read = &nest->operands[operand];
        read->access = read->terms[nest->term_count / 2];
        for (int t = 0; t < nest->term_count && expr_is(read->access.valid, 0); t++)
            read->access = read->terms[t];
    }
}

void nest_gather_terms(Nest *nest) {
    if (!nest->values.adds || expr_is(nest->operands[SRC].access.valid, 0))
        return;
    Nest summed = *nest;
    Expr *exists = expr_const(nest->pool, 1);
    summed.has_term = &exists;
    while (turn_some_windows(&summed)) {
    }
    int axes[MAX_RANK], count = choose_axes(&summed, axes);
    if (count == 0)
        return;
    list_terms(&summed, axes, count);
    nest_restore(&summed);
    *nest = summed;
}
