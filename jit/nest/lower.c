// Walks a chain from the top down to memory, carrying an expression for the index along each dimension.
#include "jit/nest/lower.h"

#include "protocol/base/integers.h"

// One transform: its own indices and lengths on both sides, in the transform's order.
typedef struct {
    ExprPool *pool;
    const Transform *transform;
    Expr *upper[MAX_RANK], *upper_lengths[MAX_RANK], *lower[MAX_RANK], *lengths[MAX_RANK];
    Expr *valid;
} Step;

static void require(Step *step, Expr *condition) {
    step->valid = expr_and(step->pool, step->valid, condition);
}

static void require_inside(Step *step, int dim) {
    require(step, expr_inside(step->pool, step->lower[dim], step->lengths[dim]));
}

static void lower_affine(Step *step) {
    ExprPool *pool = step->pool;
    const Transform *t = step->transform;
    Expr *index = expr_from_value(pool, t->affine.offset);
    for (int i = 0; i < t->upper_count; i++)
        index = expr_add(pool, index,
                         expr_mul(pool, step->upper[i], expr_from_value(pool, t->affine.coefficients[i])));
    step->lower[0] = index;
    if (t->mask)
        require_inside(step, 0);
}

// Mirrors i into [0, n). The edge element is repeated once (symmetric) or not at all (reflect).
static Expr *mirror(ExprPool *pool, Expr *i, Expr *n, int repeats) {
    Expr *right_of_start = expr_max(pool, i, expr_sub(pool, expr_const(pool, -repeats), i));
    Expr *twice_end = expr_plus(pool, expr_times(pool, n, 2), repeats - 2);
    return expr_min(pool, right_of_start, expr_sub(pool, twice_end, right_of_start));
}

static void lower_pad(Step *step) {
    ExprPool *pool = step->pool;
    Expr *n = step->lengths[0],
         *i = expr_sub(pool, step->upper[0], expr_from_value(pool, step->transform->pad.left));
    switch (step->transform->pad.mode) {
    case PAD_CONSTANT:
        step->lower[0] = i;
        require_inside(step, 0);
        break;
    case PAD_EDGE:
        step->lower[0] = expr_min(pool, expr_max(pool, i, expr_const(pool, 0)), expr_plus(pool, n, -1));
        break;
    case PAD_WRAP: step->lower[0] = expr_mod(pool, i, n); break;
    case PAD_REFLECT: step->lower[0] = mirror(pool, i, n, 0); break;
    case PAD_SYMMETRIC: step->lower[0] = mirror(pool, i, n, 1); break;
    }
}

static void lower_merge(Step *step) {
    int count = step->transform->lower_count;
    Expr *lengths[MAX_RANK] = {0}, *digits[MAX_RANK];
    for (int i = 0; i < count; i++)
        lengths[i] = step->lengths[count - 1 - i];
    expr_unflatten(step->pool, step->upper[0], lengths, count, digits);
    for (int i = 0; i < count; i++)
        step->lower[i] = digits[count - 1 - i];
}

static void lower_xor(Step *step) {
    Expr *key = step->upper[0];
    if (step->transform->swizzle.modulo)
        key = expr_mod(step->pool, key, step->lengths[1]);
    step->lower[0] = step->upper[0];
    step->lower[1] = expr_xor(step->pool, step->upper[1], key);
    if (step->transform->mask)
        require_inside(step, 1);
}

static void lower_roll(Step *step) {
    ExprPool *pool = step->pool;
    Expr *n = step->lengths[0],
         *shift = expr_mod(pool, expr_from_value(pool, step->transform->roll.shift), n);
    step->lower[0] = expr_mod(pool, expr_add(pool, step->upper[0], expr_sub(pool, n, shift)), n);
}

static void lower_gather(Step *step) {
    step->lower[0] = expr_lookup(step->pool, step->transform->gather.table, step->upper[0], step->lengths[0],
                                 step->upper_lengths[0]);
    require(step, expr_non_negative(step->pool, step->lower[0]));
}

static Expr *lower_chain(ExprPool *pool, const Transform *chain, int count, Expr **index);

static void lower_compound(Step *step) {
    const Transform *t = step->transform;
    for (int i = 0; i < t->upper_count; i++)
        step->lower[i] = step->upper[i];
    require(step, lower_chain(step->pool, t->compound.steps, t->compound.count, step->lower));
}

static void lower_own_dimensions(Step *step) {
    const Transform *t = step->transform;
    switch (t->op) {
    case OP_EMBED:
    case OP_SLICE:
    case OP_RESHAPE: lower_affine(step); break;
    case OP_PERMUTE:
        for (int i = 0; i < t->lower_count; i++)
            step->lower[i] = step->upper[i];
        break;
    case OP_INSERT: break;
    case OP_PAD: lower_pad(step); break;
    case OP_MERGE: lower_merge(step); break;
    case OP_MODULO:
        step->lower[0] = expr_mod(step->pool, step->upper[0], expr_from_value(step->pool, t->modulo.modulus));
        break;
    case OP_XOR: lower_xor(step); break;
    case OP_ROLL: lower_roll(step); break;
    case OP_GATHER: lower_gather(step); break;
    case OP_COMPOUND: lower_compound(step); break;
    }
}

// Turns `index` from the transform's upper index into its lower one, and returns where that is valid.
static Expr *lower_transform(ExprPool *pool, const Transform *t, Expr **index) {
    Step step = {.pool = pool, .transform = t, .valid = expr_const(pool, 1)};
    uint64_t made = 0, consumed = 0;
    for (int i = 0; i < t->upper_count; i++) {
        step.upper[i] = index[t->upper_dims[i]];
        step.upper_lengths[i] = expr_from_value(pool, t->upper.lengths[t->upper_dims[i]]);
        made |= bit(t->upper_dims[i]);
    }
    for (int i = 0; i < t->lower_count; i++) {
        step.lengths[i] = expr_from_value(pool, t->lower.lengths[t->lower_dims[i]]);
        consumed |= bit(t->lower_dims[i]);
    }
    lower_own_dimensions(&step);

    Expr *passing[MAX_RANK] = {0};
    for (int dim = 0, count = 0; dim < t->upper.rank; dim++)
        if (!(made & bit(dim)))
            passing[count++] = index[dim];
    for (int dim = 0, count = 0; dim < t->lower.rank; dim++)
        if (!(consumed & bit(dim)))
            index[dim] = passing[count++];
    for (int i = 0; i < t->lower_count; i++)
        index[t->lower_dims[i]] = step.lower[i];
    return step.valid;
}

static bool is_empty(ExprPool *pool, Shape shape) {
    for (int dim = 0; dim < shape.rank; dim++)
        if (expr_from_value(pool, shape.lengths[dim])->high <= 0)
            return true;
    return false;
}

// The same for a whole chain. Where nothing is valid, `index` is left with zeros.
static Expr *lower_chain(ExprPool *pool, const Transform *chain, int count, Expr **index) {
    Expr *valid = expr_const(pool, 1);
    for (int i = count - 1; i >= 0; i--) {
        if (is_empty(pool, chain[i].lower)) {
            for (int dim = 0; dim < MAX_RANK; dim++)
                index[dim] = expr_const(pool, 0);
            return expr_const(pool, 0);
        }
        valid = expr_and(pool, valid, lower_transform(pool, &chain[i], index));
    }
    return valid;
}

Access lower_view(ExprPool *pool, const View *view) {
    const Access nowhere = {expr_const(pool, 0), expr_const(pool, 0)};
    Expr *index[MAX_RANK] = {0};
    if (is_empty(pool, view->shape))
        return nowhere;
    for (int dim = 0; dim < view->shape.rank; dim++)
        index[dim] = expr_axis(pool, dim, expr_from_value(pool, view->shape.lengths[dim]));
    Expr *valid = lower_chain(pool, view->chain, view->transform_count, index);
    if (expr_is(valid, 0))
        return nowhere;
    Sum offset = {.pool = pool};
    sum_add(&offset, expr_from_value(pool, view->offset), 1);
    for (int dim = 0; dim < view->memory.rank; dim++)
        sum_add(&offset, expr_mul(pool, index[dim], expr_from_value(pool, view->strides[dim])), 1);
    return (Access){sum_finish(&offset), valid};
}

Access access_substitute(ExprPool *pool, Access access, Expr *const *values) {
    return (Access){expr_substitute(pool, access.offset, values),
                    expr_substitute(pool, access.valid, values)};
}
