#include "jit/schedule/gaps.h"

#include "protocol/base/integers.h"

// A longer row has too few ends for them to matter.
enum { LONGEST_ROW_BYTES = 4 << 10 };

// The elements in each of the destination's gapless rows, if those end inside sectors; else 0.
static int64_t ragged_row(const Plan *plan) {
    const Goal *goal = plan->goal;
    const Nest *nest = goal->nest;
    int axes = nest_contiguous_axes(nest, DST), size = goal_element_size(goal, DST);
    if (goal->chip->is_untimed || goal->any_pointer || nest->values.adds || nest->is_mirrored || nest->page ||
        nest->merged_dst || axes == 0 || axes == nest->rank || axes > plan->run_axes)
        return 0;
    double bytes = size;
    for (int k = 0; k < nest->rank; k++)
        bytes *= (double)nest->axes[k].size;
    Expr *row = nest_run_length(nest, DST, axes);
    if (bytes < goal->chip->cache_bytes / 2.0 || !expr_is_const(row) ||
        row->number > LONGEST_ROW_BYTES / size)
        return 0;
    // Rows that merely come in another order, or by a table, leave no gaps for long.
    bool has_gaps = nest->axes[axes].step[DST] && nest->axes[axes].stride[DST] > row->number;
    return has_gaps && gcd(row->number, goal_row_alignment(goal, DST, axes)) * size % goal->chip->sector_bytes
               ? row->number
               : 0;
}

Gaps gaps_find(const Plan *plan, Expr *const *origin, Expr *run_tile) {
    const Nest *nest = plan->goal->nest;
    ExprPool *pool = nest->pool;
    int64_t row = ragged_row(plan);
    if (!row)
        return (Gaps){0};
    // An item is one end of one of the rows that a share of the run touches, in one of the tile's own rows.
    Expr *lengths[MAX_RANK + 2] = {expr_const(pool, 2)}, *digits[MAX_RANK + 2], *index[MAX_RANK];
    bool is_one_row = nest_contiguous_axes(nest, DST) == plan->run_axes;
    int64_t touched = is_one_row ? 1 : ceil_div(plan->run_length, row) + (plan->run_length % row != 0);
    int64_t items = 2 * touched * plan_rows(plan);
    int count = 1;
    lengths[count++] = expr_const(pool, touched);
    for (int k = plan->run_axes; k < nest->rank; k++)
        lengths[count++] = expr_const(pool, plan->extent[k]);
    Gaps gaps = {.steps = (int)ceil_div(items, plan->threads)};
    Expr *item = expr_add(pool, expr_index(pool, INDEX_THREAD, plan->threads),
                          expr_times(pool, expr_index(pool, INDEX_STEP, gaps.steps), plan->threads));
    expr_unflatten(pool, item, lengths, count, digits);

    Expr *base = expr_times(pool, run_tile, plan->run_length);
    Expr *position = expr_times(pool, expr_add(pool, expr_div_by(pool, base, row), digits[1]), row);
    position = expr_add(pool, position, expr_times(pool, digits[0], row - 1));
    Expr *wanted =
        expr_and(pool, expr_less(pool, item, expr_const(pool, items)),
                 expr_inside(pool, expr_sub(pool, position, base), expr_const(pool, plan->run_length)));
    wanted = expr_and(pool, wanted, expr_less(pool, position, nest_run_length(nest, DST, plan->run_axes)));
    for (int k = plan->run_axes; k < nest->rank; k++) {
        index[k] = expr_add(pool, origin[k], digits[2 + k - plan->run_axes]);
        wanted = expr_and(pool, wanted, expr_less(pool, index[k], nest->axes[k].length));
    }
    for (int k = 0; k < plan->run_axes; k++)
        lengths[k] = nest->axes[k].length;
    expr_unflatten(pool, position, lengths, plan->run_axes, index);
    gaps.end = access_substitute(pool, nest->operands[DST].access, index);
    gaps.end.valid = expr_and(pool, gaps.end.valid, wanted);
    return gaps;
}
