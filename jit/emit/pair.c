#include "jit/emit/pair.h"

#include "jit/schedule/pairs.h"

// What is worked out here enters expressions as axes, which print as i0 to i3.
enum { AXIS_PAIR, AXIS_FIRST, AXIS_SECOND, AXIS_BANDED };

enum { BAND_ROWS = 16 };

void emit_pair_threads(Printer *printer, int threads_per_half) {
    print_line(printer, "const i32 side = (u32)thread_index() / %d, thread = (u32)thread_index() %% %d;",
               threads_per_half, threads_per_half);
}

// Pairs lie in rows of m. Taking them down the columns of a band keeps neighbours in both directions close in
// time, which pays where they share cache lines. What is left after the whole bands goes by rows.
static Expr *emit_banded(Printer *printer, const Plan *plan, Expr *pair, const char *type) {
    ExprPool *pool = printer->pool;
    Expr *m = pairs_tiles_along(plan, plan->goal->nest->mirror[0]), *band = expr_times(pool, m, BAND_ROWS);
    Expr *pairs = pairs_per_matrix(plan), *whole = expr_sub(pool, pairs, expr_mod(pool, pairs, band));
    if (expr_is(whole, 0))
        return pair;
    Expr *within = expr_mod(pool, pair, band);
    Expr *moved = expr_add(pool, expr_mul(pool, expr_mod_by(pool, within, BAND_ROWS), m),
                           expr_div_by(pool, within, BAND_ROWS));
    Expr *banded = expr_add(pool, expr_sub(pool, pair, within), moved);
    print_expect(printer, banded);
    const char *plain = print_operand(printer, pair), *end = print_operand(printer, whole);
    print_line(printer, "const %s i%d = %s < %s ? %s : %s;", type, AXIS_BANDED, plain, end,
               print_expr(printer, banded), plain);
    return expr_axis(pool, AXIS_BANDED, pairs);
}

// Row r above the diagonal has m - 1 - r tiles and row m - 2 - r has r + 1, so together they fill a row of m.
// The diagonal's own tiles follow, two to a block. An odd one out is taken by both halves, which write the
// same.
static void emit_place(Printer *printer, const Plan *plan, Expr *pair, const char *type) {
    ExprPool *pool = printer->pool;
    Expr *m = pairs_tiles_along(plan, plan->goal->nest->mirror[0]), *last = expr_plus(pool, m, -1);
    Expr *row = expr_div(pool, pair, m), *column = expr_mod(pool, pair, m);
    Expr *diagonal = expr_sub(pool, expr_times(pool, pair, 2), expr_mul(pool, m, last));
    print_expect(printer, row);
    print_expect(printer, column);
    print_expect(printer, diagonal);
    const char *r = print_operand(printer, row), *c = print_operand(printer, column);
    const char *end = print_operand(printer, last), *along = print_expr(printer, diagonal);
    print_line(printer, "const %s diagonal = %s + side;", type, along);
    print_line(printer, "const %s near = %s > %s ? %s : %s - 1 - %s, far = %s > %s ? %s : %s - %s;", type, c,
               r, r, end, r, c, r, c, end, c);
    print_line(printer, "const %s i%d = diagonal >= 0 ? least<%s>(diagonal, %s) : side ? near : far;", type,
               AXIS_FIRST, type, end);
    print_line(printer, "const %s i%d = diagonal >= 0 ? i%d : side ? far : near;", type, AXIS_SECOND,
               AXIS_FIRST);
}

const char *emit_pair_tile(Printer *printer, const Route *route, const char *pair) {
    ExprPool *pool = printer->pool;
    const Plan *plan = &route->plan;
    const int *mirror = plan->goal->nest->mirror;
    ARENA_ASSERT(pool->arena, pairs_allow(plan));
    const char *type = print_type(expr_plus(pool, route->tiles, 2));
    Expr *side = pairs_tiles_along(plan, mirror[0]);
    if (expr_is(side, 1))
        return arena_printf(pool->arena, "least<%s>((%s)%s * 2 + side, %s)", type, type, pair,
                            print_expr(printer, expr_plus(pool, route->tiles, -1)));

    // A pair's number has the digits of a tile's, but one for both mirrored axes, in the faster one's place.
    int order[MAX_RANK], count = plan_tile_order(plan, order), places[MAX_RANK], digit_count = 0, both = -1;
    Expr *counts[MAX_RANK], *radices[MAX_RANK], *digits[MAX_RANK], *tile[MAX_RANK];
    for (int i = 0; i < count; i++) {
        bool is_mirror = order[i] == mirror[0] || order[i] == mirror[1];
        counts[i] = pairs_tiles_along(plan, order[i]);
        places[i] = is_mirror ? -1 : digit_count;
        if (is_mirror && both < 0)
            radices[both = digit_count++] = pairs_per_matrix(plan);
        else if (!is_mirror)
            radices[digit_count++] = counts[i];
    }
    ARENA_ASSERT(pool->arena, both >= 0);
    print_line(printer, "const %s i%d = %s;", type, AXIS_PAIR, pair);
    expr_unflatten(pool, expr_axis(pool, AXIS_PAIR, pairs_count(plan)), radices, digit_count, digits);
    for (int i = 0; i < count; i++)
        tile[i] = places[i] >= 0 ? digits[places[i]]
                                 : expr_axis(pool, order[i] == mirror[0] ? AXIS_FIRST : AXIS_SECOND, side);
    Expr *number = expr_flatten(pool, tile, counts, count);
    print_expect(printer, number);
    emit_place(printer, plan, emit_banded(printer, plan, digits[both], type), type);
    return print_expr(printer, number);
}
