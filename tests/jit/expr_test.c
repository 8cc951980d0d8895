// The rewrite rules, against plain arithmetic: random expressions are built twice, as simplified nodes and as
// a list of operations, and must agree at every point and stay inside the ranges they claim.
#include "jit/expr/expr.h"
#include "protocol/base/integers.h"

#include <criterion/criterion.h>

enum { AXES = 3, STEPS = 14, POINTS = 60, TRIALS = 6000 };

typedef enum {
    ADD,
    SUB,
    PLUS,
    TIMES,
    DIV_BY,
    MOD_BY,
    XOR,
    MIN,
    MAX,
    LESS,
    MUL_LENGTH,
    DIV_LENGTH,
    MOD_LENGTH,
    KINDS
} Kind;

typedef struct {
    Kind kind;
    int a, b;
    int64_t number;
} Operation;

typedef struct {
    Arena arena;
    Variable variable;
    Program program;
    ExprPool pool;
    uint64_t random;
    void (*body)(void *);
} Fixture;

static int64_t pick(Fixture *f, int64_t count) {
    f->random = f->random * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(f->random >> 33) % count;
}

static void start(void *context) {
    Fixture *f = context;
    f->variable = (Variable){.name = "T", .min = 1, .max = 12, .multiple = 1};
    f->program = (Program){.arena = &f->arena, .variables = &f->variable, .variable_count = 1};
    expr_pool_init(&f->pool, &f->arena, &f->program);
    f->body(f);
}

static void with_pool(void (*body)(void *), uint64_t seed) {
    Fixture f = {.random = seed, .body = body};
    Error error;
    cr_assert(arena_run(&f.arena, start, &f, &error), "%s", error.message);
    arena_free(&f.arena);
}

static Expr *variable(Fixture *f) {
    return expr_from_value(&f->pool, program_var(&f->program, 0));
}

// A length given at launch is T + number.
static Expr *build(Fixture *f, Operation op, Expr *const *nodes) {
    ExprPool *pool = &f->pool;
    Expr *a = nodes[op.a], *b = nodes[op.b], *length = expr_plus(pool, variable(f), op.number % 2);
    switch (op.kind) {
    case ADD: return expr_add(pool, a, b);
    case SUB: return expr_sub(pool, a, b);
    case PLUS: return expr_plus(pool, a, op.number - 9);
    case TIMES: return expr_times(pool, a, op.number);
    case DIV_BY: return expr_div_by(pool, a, op.number);
    case MOD_BY: return expr_mod_by(pool, a, op.number);
    case XOR: return expr_xor(pool, a, b);
    case MIN: return expr_min(pool, a, b);
    case MAX: return expr_max(pool, a, b);
    case LESS: return expr_inside(pool, a, b);
    case MUL_LENGTH: return expr_mul(pool, a, length);
    case DIV_LENGTH: return expr_div(pool, a, length);
    default: return expr_mod(pool, a, length);
    }
}

static int64_t remainder_of(int64_t a, int64_t b) {
    return (a % b + b) % b;
}

static int64_t compute(Operation op, const int64_t *values, int64_t t) {
    int64_t a = values[op.a], b = values[op.b], length = t + op.number % 2;
    switch (op.kind) {
    case ADD: return a + b;
    case SUB: return a - b;
    case PLUS: return a + op.number - 9;
    case TIMES: return a * op.number;
    case DIV_BY: return (a - remainder_of(a, op.number)) / op.number;
    case MOD_BY: return remainder_of(a, op.number);
    case XOR: return a ^ b;
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    case LESS: return a >= 0 && a < b;
    case MUL_LENGTH: return a * length;
    case DIV_LENGTH: return (a - remainder_of(a, length)) / length;
    default: return remainder_of(a, length);
    }
}

static void check_random_expression(void *context) {
    static const int64_t NUMBERS[] = {1, 2, 2, 3, 4, 4, 6, 8, 8, 12, 16, 24};
    static const Kind LIKELY[] = {ADD, ADD, ADD, TIMES, TIMES, DIV_BY, DIV_BY, MOD_BY, MOD_BY};
    Fixture *f = context;
    uint64_t seed = f->random;
    Operation ops[AXES + STEPS];
    Expr *nodes[AXES + STEPS], *lengths[AXES];
    for (int k = 0; k < AXES; k++) {
        lengths[k] = k == 0 && pick(f, 2) ? variable(f)
                                          : expr_const(&f->pool, NUMBERS[pick(f, 12)] * (1 + pick(f, 3)));
        nodes[k] = expr_axis(&f->pool, k, lengths[k]);
    }
    for (int i = AXES; i < AXES + STEPS; i++) {
        Kind kind = pick(f, 2) ? LIKELY[pick(f, 9)] : (Kind)pick(f, KINDS);
        ops[i] = (Operation){kind, i - 1 - (int)pick(f, 3), (int)pick(f, i), NUMBERS[pick(f, 12)]};
        nodes[i] = build(f, ops[i], nodes);
    }
    for (int point = 0; point < POINTS; point++) {
        int64_t values[AXES + STEPS], t = 1 + pick(f, 12);
        for (int k = 0; k < AXES; k++)
            values[k] = pick(f, expr_is_const(lengths[k]) ? lengths[k]->number : t);
        expr_begin_walk(&f->pool);
        for (int i = AXES; i < AXES + STEPS; i++) {
            values[i] = compute(ops[i], values, t);
            int64_t got = expr_evaluate(&f->pool, nodes[i], &(Point){.axes = values, .variables = &t});
            int64_t divisor = expr_divisor(nodes[i]);
            if (got != values[i] || got < nodes[i]->low || got > nodes[i]->high ||
                (divisor ? got % divisor : got))
                cr_assert_fail("seed %lu, step %d of kind %d: %ld for %ld", seed, i, ops[i].kind, got,
                               values[i]);
        }
    }
}

Test(expr, simplified_expressions_keep_their_values_ranges_and_divisors) {
    for (uint64_t seed = 0; seed < TRIALS; seed++)
        with_pool(check_random_expression, seed);
}

static void check_identities(void *context) {
    ExprPool *pool = &((Fixture *)context)->pool;
    Expr *y = expr_axis(pool, 0, expr_const(pool, 1000)), *r = expr_axis(pool, 1, expr_const(pool, 4));
    Expr *x = expr_add(pool, expr_times(pool, y, 4), r);
    cr_expect_eq(expr_div_by(pool, x, 12), expr_div_by(pool, y, 3));
    cr_expect_eq(expr_mod_by(pool, x, 4), r);
    cr_expect_eq(expr_add(pool, expr_times(pool, expr_div_by(pool, y, 7), 7), expr_mod_by(pool, y, 7)), y);
    cr_expect_eq(expr_mod_by(pool, expr_mod_by(pool, y, 64), 8), expr_mod_by(pool, y, 8));
    cr_expect_neq(expr_mod_by(pool, expr_mod_by(pool, y, 64), 7), expr_mod_by(pool, y, 7));
    cr_expect_eq(expr_div_by(pool, expr_xor(pool, y, r), 4), expr_div_by(pool, y, 4));
    cr_expect_eq(expr_less(pool, x, expr_const(pool, 400)), expr_less(pool, y, expr_const(pool, 100)));
    cr_expect(expr_is(expr_div_by(pool, expr_plus(pool, r, -4), 4), -1));

    Expr *lengths[] = {expr_const(pool, 3), expr_const(pool, 5), expr_const(pool, 7), NULL}, *digits[4];
    expr_unflatten(pool, y, lengths, 4, digits);
    cr_expect_eq(expr_flatten(pool, digits, lengths, 4), y);

    Expr *t = variable(context), *column = expr_axis(pool, 2, t);
    Expr *flat = expr_add(pool, expr_mul(pool, y, t), column);
    cr_expect_eq(expr_div(pool, flat, t), y);
    cr_expect_eq(expr_mod(pool, flat, t), column);
}

Test(expr, the_rules_that_matter_apply) {
    with_pool(check_identities, 0);
}
