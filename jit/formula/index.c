#include "jit/formula/index.h"

#include "protocol/base/integers.h"

static bool is_tame(const Expr *e) {
    return range_is_tame(e->low, e->high);
}

static bool is_bit(const Expr *e) {
    return e->low >= 0 && e->high <= 1;
}

static Expr *is_zero(ExprPool *pool, Expr *e) {
    return expr_inside(pool, e, expr_const(pool, 1));
}

Expr *index_not(ExprPool *pool, Expr *condition) {
    if (condition->op != EXPR_NON_NEGATIVE)
        return expr_non_negative(pool, expr_times(pool, condition, -1));
    Expr *negated = expr_times(pool, condition->a, -1);
    return negated->op == EXPR_ALL ? negated : expr_non_negative(pool, expr_plus(pool, negated, -1));
}

Expr *index_truth(ExprPool *pool, Expr *e) {
    if (e->op == EXPR_NON_NEGATIVE || e->op == EXPR_ALL)
        return e;
    return e->low >= 0 ? expr_non_negative(pool, expr_plus(pool, e, -1)) : index_not(pool, is_zero(pool, e));
}

static bool implies(ExprPool *pool, const Expr *a, const Expr *b) {
    if (a == b || a->op != EXPR_NON_NEGATIVE || b->op != EXPR_NON_NEGATIVE ||
        expr_constant(a->a) >= expr_constant(b->a))
        return false;
    return expr_plus(pool, a->a, -expr_constant(a->a)) == expr_plus(pool, b->a, -expr_constant(b->a));
}

Expr *index_both(ExprPool *pool, Expr *a, Expr *b) {
    Expr *all = expr_and(pool, a, b), *needed = expr_const(pool, 1);
    if (all->op != EXPR_ALL)
        return all;
    for (int i = 0; i < all->count; i++) {
        bool is_implied = false;
        for (int j = 0; j < all->count; j++)
            is_implied |= implies(pool, all->terms[j].atom, all->terms[i].atom);
        if (!is_implied)
            needed = expr_and(pool, needed, all->terms[i].atom);
    }
    return needed;
}

static Expr *product(ExprPool *pool, Expr *a, Expr *b) {
    int64_t reach = saturating_product(max64(-a->low, a->high), max64(-b->low, b->high));
    return reach < TAME_LIMIT ? expr_mul(pool, a, b) : NULL;
}

static Expr *conjunction(ExprPool *pool, Expr *a, Expr *b) {
    if (is_bit(a) && is_bit(b))
        return expr_and(pool, index_truth(pool, a), index_truth(pool, b));
    if (expr_is_const(b) && is_power_of_two(b->number + 1))
        return expr_mod_by(pool, a, b->number + 1);
    return expr_is_const(a) && !expr_is_const(b) ? conjunction(pool, b, a) : NULL;
}

static Expr *apply(ExprPool *pool, NodeOp op, Expr *a, Expr *b) {
    bool is_divisor = b->low >= 1 && !b->varies;
    bool is_count = expr_is_const(b) && b->number >= 0 && b->number < 60;
    switch (op) {
    case NODE_ADD: return expr_add(pool, a, b);
    case NODE_SUB: return expr_sub(pool, a, b);
    case NODE_MUL: return product(pool, a, b);
    case NODE_NEG: return expr_times(pool, a, -1);
    case NODE_ABS: return expr_max(pool, a, expr_times(pool, a, -1));
    case NODE_MIN: return expr_min(pool, a, b);
    case NODE_MAX: return expr_max(pool, a, b);
    case NODE_LESS: return expr_less(pool, a, b);
    case NODE_LESS_EQUAL: return expr_non_negative(pool, expr_sub(pool, b, a));
    case NODE_EQUAL: return is_zero(pool, expr_sub(pool, a, b));
    case NODE_NOT_EQUAL: return index_truth(pool, expr_sub(pool, a, b));
    case NODE_FLOOR_DIV: return is_divisor ? expr_div(pool, a, b) : NULL;
    case NODE_MOD: return is_divisor ? expr_mod(pool, a, b) : NULL;
    case NODE_AND: return conjunction(pool, a, b);
    case NODE_OR: return is_bit(a) && is_bit(b) ? index_truth(pool, expr_add(pool, a, b)) : NULL;
    case NODE_XOR: return expr_xor(pool, a, b);
    case NODE_SHIFT_LEFT:
        return is_count ? product(pool, a, expr_const(pool, INT64_C(1) << b->number)) : NULL;
    case NODE_SHIFT_RIGHT: return is_count ? expr_div_by(pool, a, INT64_C(1) << b->number) : NULL;
    default: return NULL;
    }
}

Expr *index_apply(ExprPool *pool, NodeOp op, Expr *a, Expr *b) {
    if (!is_tame(a) || (b && !is_tame(b)))
        return NULL;
    Expr *e = apply(pool, op, a, b ? b : a);
    return e && is_tame(e) ? e : NULL;
}
