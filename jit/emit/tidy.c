#include "jit/emit/tidy.h"

// The tests that all of an operand's transfers make; 0 if none can happen.
static Expr *common_to(ExprPool *pool, const Transfers *transfers) {
    Expr *common = expr_const(pool, 0);
    for (int i = 0; i < transfers->count; i++) {
        Expr *valid = transfers->list[i].access.valid;
        if (!expr_is(valid, 0))
            common = expr_is(common, 0) ? valid : expr_common_tests(pool, common, valid);
    }
    return common;
}

// What every store tests may guard the loads too, unless they would then wait for a table that they do not
// need.
static Expr *step_condition(ExprPool *pool, const Phase *phase) {
    Expr *stores = common_to(pool, &phase->transfers[DST]), *loads = common_to(pool, &phase->transfers[SRC]);
    Expr *condition = expr_common_tests(pool, stores, loads);
    for (int i = 0; i < expr_test_count(stores); i++)
        if (!(expr_test(stores, i)->varies & VARIES_BY_TABLE))
            condition = expr_and(pool, condition, expr_test(stores, i));
    return condition;
}

const Phase *phase_tidy(const Route *route, const Phase *phase, Expr **common) {
    const Nest *nest = route->goal.nest;
    ExprPool *pool = nest->pool;
    Expr *tile_exists = expr_less(pool, expr_index(pool, INDEX_TILE, route->tiles->high), route->tiles);
    Expr *known = expr_and(pool, tile_exists, phase->when);
    // A batch has a loop for its loads and another for its stores.
    *common = phase->batch > 1 ? expr_const(pool, 1) : expr_given(pool, step_condition(pool, phase), known);
    known = expr_and(pool, known, *common);

    Phase *tidy = arena_copy(pool->arena, phase, 1, sizeof *phase);
    const Transfers *stores = &phase->transfers[DST];
    tidy->source_valid = ARENA_NEW(pool->arena, Expr *, phase->element_count * phase->terms);
    for (int e = 0; e < phase->element_count * phase->terms; e++) {
        Expr *is_stored = stores->list[stores->places[e % phase->element_count].transfer].access.valid;
        tidy->source_valid[e] = expr_given(pool, phase->source_valid[e], expr_and(pool, known, is_stored));
    }
    FOR_EACH_OPERAND (operand, nest) {
        Transfers *transfers = &tidy->transfers[operand];
        transfers->list =
            arena_copy(pool->arena, transfers->list, (size_t)transfers->count, sizeof(Transfer));
        for (int i = 0; i < transfers->count; i++)
            transfers->list[i].access.valid = expr_given(pool, transfers->list[i].access.valid, known);
    }
    return tidy;
}
