// The rewrite rules for division, remainder, xor, bounds and conditions. Each is an identity with its
// condition, and tests/jit/expr_test.c checks them all against plain arithmetic.
#include "jit/expr/expr.h"

#include "protocol/base/integers.h"

struct Rewrite {
    ExprOp op;
    int64_t divisor;
    Expr *result;
    const struct Rewrite *next;
};

// x = unit * multiple + rest
typedef struct {
    Expr *multiple, *rest;
} Parts;

// Terms whose scale is a multiple of `unit` go to one side, and the rest keeps a constant in [0, unit).
static Parts split(ExprPool *pool, Expr *x, int64_t unit) {
    Sum multiple = {.pool = pool, .constant = floor_div(expr_constant(x), unit)};
    Sum rest = {.pool = pool, .constant = floor_mod(expr_constant(x), unit)};
    for (int i = 0; i < expr_term_count(x); i++) {
        Term term = expr_term(x, i);
        if (term.scale % unit == 0)
            sum_add(&multiple, term.atom, term.scale / unit);
        else
            sum_add(&rest, term.atom, term.scale);
    }
    return (Parts){sum_finish(&multiple), sum_finish(&rest)};
}

// The same, if the rest can be brought into [0, unit): then the parts are x div unit and x mod unit.
static bool split_exactly(ExprPool *pool, Expr *x, int64_t unit, Parts *parts) {
    __int128 spread = 0;
    for (int i = 0; i < expr_term_count(x) && spread < unit; i++) {
        Term term = expr_term(x, i);
        if (term.scale % unit != 0)
            spread +=
                saturating_product(abs64(term.scale), saturate((__int128)term.atom->high - term.atom->low));
    }
    if (spread >= unit)
        return false;
    *parts = split(pool, x, unit);
    int64_t period = floor_div(parts->rest->low, unit);
    if (period != floor_div(parts->rest->high, unit) || abs64(parts->rest->low) > INT64_MAX / 2)
        return false;
    *parts = (Parts){expr_plus(pool, parts->multiple, period), expr_plus(pool, parts->rest, -period * unit)};
    return true;
}

// The largest factor of d, among those it shares with a scale of x, by which x splits exactly; else 1.
static int64_t split_by_factor(ExprPool *pool, Expr *x, int64_t d, Parts *parts) {
    int64_t best = 1, common = d;
    for (int i = 0; i <= expr_term_count(x); i++) {
        int64_t factor = i < expr_term_count(x) ? gcd(d, expr_term(x, i).scale) : common;
        common = factor > 1 ? gcd(common, factor) : common;
        Parts found;
        if (factor > best && factor < d && split_exactly(pool, x, factor, &found)) {
            best = factor;
            *parts = found;
        }
    }
    return best;
}

static bool is_by_constant(const Expr *e, ExprOp op) {
    return e->op == op && expr_is_const(e->b);
}

static Expr *node(ExprPool *pool, ExprOp op, Expr *a, Expr *b) {
    return expr_intern(pool, (Expr){.op = op, .a = a, .b = b});
}

// (a xor b) div d = (a div d) xor (b div d) for a power of two d, and likewise mod. A chain of xors shares
// its operands, so each result is kept.
static Expr *distribute_over_xor(ExprPool *pool, Expr *x, ExprOp op, int64_t d) {
    for (const struct Rewrite *known = x->rewrites; known; known = known->next)
        if (known->op == op && known->divisor == d)
            return known->result;
    Expr *(*apply)(ExprPool *, Expr *, int64_t) = op == EXPR_DIV ? expr_div_by : expr_mod_by;
    Expr *result = expr_xor(pool, apply(pool, x->a, d), apply(pool, x->b, d));
    x->rewrites =
        arena_copy(pool->arena, &(struct Rewrite){op, d, result, x->rewrites}, 1, sizeof(struct Rewrite));
    return result;
}

// x div d, where no term of x is a multiple of d.
static Expr *div_of_rest(ExprPool *pool, Expr *x, int64_t d) {
    if (floor_div(x->low, d) == floor_div(x->high, d))
        return expr_const(pool, floor_div(x->low, d));
    // (a * y + r) div (a * b) = y div b, for 0 <= r < a
    Parts parts;
    int64_t factor = split_by_factor(pool, x, d, &parts);
    if (factor > 1)
        return expr_div_by(pool, parts.multiple, d / factor);
    // (y div e + c) div d = (y + c * e) div (e * d)
    Term first = expr_term(x, 0);
    if (expr_term_count(x) == 1 && first.scale == 1 && is_by_constant(first.atom, EXPR_DIV)) {
        int64_t e = first.atom->b->number;
        if (saturating_product(e, d) < INT64_MAX / 4)
            return expr_div_by(pool, expr_plus(pool, first.atom->a, expr_constant(x) * e), e * d);
    }
    // (y mod (d * e)) div d = (y div d) mod e
    if (is_by_constant(x, EXPR_MOD) && x->b->number % d == 0)
        return expr_mod_by(pool, expr_div_by(pool, x->a, d), x->b->number / d);
    if (x->op == EXPR_XOR && is_power_of_two(d))
        return distribute_over_xor(pool, x, EXPR_DIV, d);
    return node(pool, EXPR_DIV, x, expr_const(pool, d));
}

Expr *expr_div_by(ExprPool *pool, Expr *a, int64_t divisor) {
    if (divisor <= 1)
        return a;
    Parts parts = split(pool, a, divisor);
    return expr_add(pool, parts.multiple, div_of_rest(pool, parts.rest, divisor));
}

// (k * (y mod e) + z) mod d = (k * y + z) mod d, where d divides e and the sum cannot overflow
static Expr *drop_inner_remainders(ExprPool *pool, Expr *x, int64_t d) {
    Sum sum = {.pool = pool, .constant = expr_constant(x)};
    for (int i = 0; i < expr_term_count(x); i++) {
        Term term = expr_term(x, i);
        bool drops = is_by_constant(term.atom, EXPR_MOD) && term.atom->b->number % d == 0 &&
                     abs64(term.scale) == 1 &&
                     max64(abs64(term.atom->a->low), term.atom->a->high) < INT64_MAX / MAX_TRANSFORMS;
        sum_add(&sum, drops ? term.atom->a : term.atom, term.scale);
    }
    return sum_finish(&sum);
}

Expr *expr_mod_by(ExprPool *pool, Expr *a, int64_t divisor) {
    if (divisor <= 1)
        return expr_const(pool, 0);
    Parts parts;
    if (split_exactly(pool, a, divisor, &parts))
        return parts.rest;
    Expr *x = split(pool, a, divisor).rest;
    // (a * y + r) mod (a * b) = a * (y mod b) + r, for 0 <= r < a
    int64_t factor = split_by_factor(pool, x, divisor, &parts);
    if (factor > 1)
        return expr_add(pool, expr_times(pool, expr_mod_by(pool, parts.multiple, divisor / factor), factor),
                        parts.rest);
    Expr *unwrapped = drop_inner_remainders(pool, x, divisor);
    if (unwrapped != x)
        return expr_mod_by(pool, unwrapped, divisor);
    if (x->op == EXPR_XOR && is_power_of_two(divisor))
        return distribute_over_xor(pool, x, EXPR_MOD, divisor);
    Expr *remainder = node(pool, EXPR_MOD, x, expr_const(pool, divisor));
    if (remainder->op == EXPR_MOD && !remainder->quotient)
        remainder->quotient = expr_div_by(pool, x, divisor);
    return remainder;
}

static int factor_count(const Expr *atom) {
    return atom->op == EXPR_PRODUCT ? atom->count : 1;
}

static Expr *factor_of(Expr *atom, int i) {
    return atom->op == EXPR_PRODUCT ? atom->terms[i].atom : atom;
}

// a / b for two terms, if every factor of b is one of a; else NULL.
static Expr *term_quotient(ExprPool *pool, Term a, Term b) {
    if (a.scale % b.scale != 0)
        return NULL;
    Expr *quotient = expr_const(pool, a.scale / b.scale);
    int matched = 0;
    for (int i = 0; i < factor_count(a.atom); i++)
        if (matched < factor_count(b.atom) && factor_of(a.atom, i) == factor_of(b.atom, matched))
            matched++;
        else
            quotient = expr_mul(pool, quotient, factor_of(a.atom, i));
    return matched == factor_count(b.atom) ? quotient : NULL;
}

// x = d * multiple + rest, for a d known only at launch: long division by d's term of highest degree.
static Parts split_by_polynomial(ExprPool *pool, Expr *x, Expr *d) {
    Term leading = expr_term(d, 0);
    for (int i = 1; i < expr_term_count(d); i++)
        if (factor_count(expr_term(d, i).atom) > factor_count(leading.atom))
            leading = expr_term(d, i);
    Parts parts = {expr_const(pool, 0), x};
    for (int i = 0; i < expr_term_count(x); i++) {
        Expr *quotient = term_quotient(pool, expr_term(x, i), leading);
        Expr *rest = quotient ? expr_sub(pool, parts.rest, expr_mul(pool, quotient, d)) : NULL;
        if (rest && expr_term_count(rest) <= expr_term_count(parts.rest) - expr_term_count(d))
            parts = (Parts){expr_add(pool, parts.multiple, quotient), rest};
    }
    return parts;
}

Expr *expr_exact_quotient(ExprPool *pool, Expr *a, Expr *b) {
    if (expr_is_const(b))
        return b->number > 0 && expr_divisor(a) % b->number == 0 ? expr_div_by(pool, a, b->number) : NULL;
    Parts parts = split_by_polynomial(pool, a, b);
    return expr_is(parts.rest, 0) ? parts.multiple : NULL;
}

// The highest value of x as a function of the variables, which is tighter than its range; NULL if unknown.
static Expr *upper_bound(ExprPool *pool, Expr *x) {
    Sum bound = {.pool = pool, .constant = expr_constant(x)};
    for (int i = 0; i < expr_term_count(x); i++) {
        Term term = expr_term(x, i);
        Expr *product = expr_const(pool, 1);
        for (int j = 0; j < factor_count(term.atom); j++) {
            Expr *factor = factor_of(term.atom, j);
            if (term.atom->varies && factor->low < 0)
                return NULL;
            if (factor->varies && term.scale < 0)
                factor = expr_const(pool, 0);
            else if (factor->op == EXPR_AXIS)
                factor = expr_plus(pool, factor->a, -1);
            else if (factor->varies)
                factor = expr_const(pool, factor->high);
            product = expr_mul(pool, product, factor);
        }
        sum_add(&bound, product, term.scale);
    }
    return sum_finish(&bound);
}

static bool is_always_below(ExprPool *pool, Expr *x, Expr *limit) {
    if (x->high < limit->low || (x->op == EXPR_MOD && x->b == limit && limit->low > 0))
        return true;
    // The bound can be tighter only through an axis whose length is a variable.
    if (!x->axes || expr_is_const(limit) || x->high > INT64_MAX / 4)
        return false;
    Expr *bound = upper_bound(pool, x);
    return bound && expr_sub(pool, limit, bound)->low > 0;
}

// The largest factor of a launch-time divisor by which x splits exactly; else 1.
static int64_t split_by_known_factor(ExprPool *pool, Expr *x, Expr *divisor, Parts *parts) {
    int64_t known = expr_divisor(divisor);
    if (known == 1 || !x->varies)
        return 1;
    return split_exactly(pool, x, known, parts) ? known : split_by_factor(pool, x, known, parts);
}

// A divisor that is not a constant is a length. Where it is 0 its view has no valid element, so these two
// may assume that it is positive.
Expr *expr_div(ExprPool *pool, Expr *a, Expr *b) {
    if (expr_is_const(b))
        return expr_div_by(pool, a, b->number);
    if (!a->varies)
        return node(pool, EXPR_DIV, a, b);
    Parts parts = split_by_polynomial(pool, a, b), by_factor;
    if (parts.rest->low >= 0 && (parts.rest->high == 0 || is_always_below(pool, parts.rest, b)))
        return parts.multiple;
    // (g * y + r) div (g * d) = y div d, for 0 <= r < g
    int64_t factor = split_by_known_factor(pool, parts.rest, b, &by_factor);
    if (factor > 1)
        return expr_add(pool, parts.multiple,
                        expr_div(pool, by_factor.multiple, expr_div_by(pool, b, factor)));
    return expr_add(pool, parts.multiple, node(pool, EXPR_DIV, parts.rest, b));
}

Expr *expr_mod(ExprPool *pool, Expr *a, Expr *b) {
    if (expr_is_const(b))
        return expr_mod_by(pool, a, b->number);
    Expr *rest = a->varies ? split_by_polynomial(pool, a, b).rest : a;
    if (rest->low >= 0 && is_always_below(pool, rest, b))
        return rest;
    // (g * y + r) mod (g * d) = g * (y mod d) + r, for 0 <= r < g
    Parts parts;
    int64_t factor = split_by_known_factor(pool, rest, b, &parts);
    if (factor == 1)
        return node(pool, EXPR_MOD, rest, b);
    return expr_add(pool,
                    expr_times(pool, expr_mod(pool, parts.multiple, expr_div_by(pool, b, factor)), factor),
                    parts.rest);
}

// (g * y + r) xor (g * z) = g * (y xor z) + r, for a power of two g and 0 <= r < g
static Expr *xor_of_high_bits(ExprPool *pool, Expr *a, Expr *b) {
    int64_t divisor = expr_divisor(b);
    Parts parts;
    for (int64_t unit = divisor & -divisor; unit > 1; unit /= 2)
        if (split_exactly(pool, a, unit, &parts)) {
            Expr *high = expr_xor(pool, parts.multiple, expr_div_by(pool, b, unit));
            return expr_add(pool, expr_times(pool, high, unit), parts.rest);
        }
    return NULL;
}

static Expr *commutative_node(ExprPool *pool, ExprOp op, Expr *a, Expr *b) {
    return a->id < b->id ? node(pool, op, a, b) : node(pool, op, b, a);
}

Expr *expr_xor(ExprPool *pool, Expr *a, Expr *b) {
    if (expr_is_const(a) && expr_is_const(b))
        return expr_const(pool, a->number ^ b->number);
    if (expr_is(a, 0) || expr_is(b, 0))
        return expr_add(pool, a, b);
    if (a == b)
        return expr_const(pool, 0);
    Expr *simpler = xor_of_high_bits(pool, a, b);
    simpler = simpler ? simpler : xor_of_high_bits(pool, b, a);
    return simpler ? simpler : commutative_node(pool, EXPR_XOR, a, b);
}

static Expr *extreme(ExprPool *pool, ExprOp op, Expr *a, Expr *b) {
    Expr *difference = expr_sub(pool, a, b);
    if (difference->high <= 0 || difference->low >= 0)
        return (difference->high <= 0) == (op == EXPR_MIN) ? a : b;
    int64_t common = gcd(expr_divisor(a), expr_divisor(b));
    return expr_times(
        pool, commutative_node(pool, op, expr_div_by(pool, a, common), expr_div_by(pool, b, common)), common);
}

Expr *expr_min(ExprPool *pool, Expr *a, Expr *b) {
    return extreme(pool, EXPR_MIN, a, b);
}

Expr *expr_max(ExprPool *pool, Expr *a, Expr *b) {
    return extreme(pool, EXPR_MAX, a, b);
}

Expr *expr_non_negative(ExprPool *pool, Expr *a) {
    if (a->low >= 0 || a->high < 0)
        return expr_const(pool, a->low >= 0);
    // g * y + r >= 0 if and only if y >= 0, for 0 <= r < g. This is what gives a vector's lanes one
    // condition.
    int64_t common = 0;
    Parts parts;
    for (int i = 0; i < expr_term_count(a); i++) {
        int64_t scale = abs64(expr_term(a, i).scale);
        if (scale > 1 && split_exactly(pool, a, scale, &parts))
            return expr_non_negative(pool, parts.multiple);
        common = gcd(common, scale);
    }
    if (common > 1)
        return expr_non_negative(pool, expr_div_by(pool, a, common));
    return node(pool, EXPR_NON_NEGATIVE, a, NULL);
}

Expr *expr_less(ExprPool *pool, Expr *a, Expr *b) {
    if (is_always_below(pool, a, b))
        return expr_const(pool, 1);
    return expr_non_negative(pool, expr_plus(pool, expr_sub(pool, b, a), -1));
}

Expr *expr_inside(ExprPool *pool, Expr *index, Expr *length) {
    return expr_and(pool, expr_non_negative(pool, index), expr_less(pool, index, length));
}

Expr *expr_and(ExprPool *pool, Expr *a, Expr *b) {
    if (expr_is(a, 0) || expr_is(b, 1) || a == b)
        return a;
    if (expr_is(b, 0) || expr_is(a, 1))
        return b;
    Sum set = {.pool = pool}; // a sum keeps its atoms ordered and distinct
    Expr *const sides[] = {a, b};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < expr_test_count(sides[side]); i++)
            sum_add(&set, expr_test(sides[side], i), 1);
    Term *terms = set.spilled ? set.spilled : set.first;
    for (int i = 0; i < set.count; i++)
        terms[i].scale = 1;
    return expr_intern(pool, (Expr){.op = EXPR_ALL, .count = set.count, .terms = terms});
}

// The tests of `a` that are among those of `b`, or that are not.
static Expr *select_tests(ExprPool *pool, Expr *a, Expr *b, bool among) {
    Expr *selected = expr_const(pool, 1);
    for (int i = 0; i < expr_test_count(a); i++) {
        bool found = false;
        for (int k = 0; k < expr_test_count(b); k++)
            found |= expr_test(a, i) == expr_test(b, k);
        if (found == among)
            selected = expr_and(pool, selected, expr_test(a, i));
    }
    return selected;
}

Expr *expr_common_tests(ExprPool *pool, Expr *a, Expr *b) {
    return a == b ? a : select_tests(pool, a, b, true);
}

Expr *expr_given(ExprPool *pool, Expr *a, Expr *known) {
    return expr_is_const(a) || expr_is_const(known) ? a : select_tests(pool, a, known, false);
}

Expr *expr_flatten(ExprPool *pool, Expr *const *digits, Expr *const *lengths, int count) {
    Expr *index = count ? digits[count - 1] : expr_const(pool, 0);
    for (int i = count - 2; i >= 0; i--)
        index = expr_add(pool, expr_mul(pool, index, lengths[i]), digits[i]);
    return index;
}

void expr_unflatten(ExprPool *pool, Expr *index, Expr *const *lengths, int count, Expr **digits) {
    for (int i = 0; i < count - 1; i++) {
        digits[i] = expr_mod(pool, index, lengths[i]);
        index = expr_div(pool, index, lengths[i]);
    }
    if (count)
        digits[count - 1] = index;
}
