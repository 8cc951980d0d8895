#include "jit/schedule/verify.h"

#include "protocol/base/integers.h"

enum { MOST_THREADS = 1024 };

static void require(const Route *route, bool holds, const char *rule) {
    if (!holds)
        arena_fail(route->goal.nest->pool->arena, ERROR_INTERNAL, NULL,
                   "a fault in weft: the plan '%s' breaks the rule that %s", plan_text(&route->plan), rule);
}

static bool spans(const Route *route, int axis) {
    return expr_is(route->goal.nest->axes[axis].length, route->plan.extent[axis]);
}

// The items must cover each row's share of the run exactly once.
static void verify_items(const Route *route) {
    const Plan *plan = &route->plan;
    const Nest *nest = route->goal.nest;
    require(route, plan->threads > 0 && plan->threads <= MOST_THREADS, "a block has 1 to 1024 threads");
    require(route, plan->run_axes >= 1 && plan->run_axes <= nest->rank, "the run's axes are the nest's");
    require(route, is_power_of_two(plan->width) && plan->depth >= 1, "an item is whole vectors");
    require(route, plan_rows(plan) % plan->depth == 0, "an item's depth divides the tile's rows");
    if (plan->edges == EDGES_WHOLE) {
        int64_t total = expr_divisor(nest_run_length(nest, DST, plan->run_axes));
        require(route, plan->run_length % plan->width == 0 && total % plan->width == 0,
                "a run with whole edges is whole items");
        return;
    }
    require(route, plan->run_axes <= nest_contiguous_axes(nest, DST), "a run with cut edges has no gaps");
    require(route, plan->depth == 1, "rows with cut edges are taken one at a time");
    require(route, plan->edges != EDGES_SHIFTED || plan->run_length % plan_sector(plan) == 0,
            "a shifted share is whole sectors");
}

// The tile that is loaded must be the one that is stored.
static void verify_staging(const Route *route) {
    const Plan *plan = &route->plan;
    const Nest *nest = route->goal.nest;
    const int *order = nest->operands[SRC].order;
    int64_t run = 1, row = 1;
    for (int k = 0; k < plan->run_axes; k++) {
        require(route, k == plan->run_axes - 1 || spans(route, k), "a tile cuts only the run's slowest axis");
        run *= plan->extent[k];
    }
    require(route, run == plan->run_length, "a staged run is a box");
    require(route, plan->load_axes >= 1 && plan->load_axes <= nest->rank,
            "a loaded row's axes are the nest's");
    for (int i = 0; i < plan->load_axes - 1; i++) {
        require(route, spans(route, order[i]) && plan_load_extent(plan, order[i]) == plan->extent[order[i]],
                "a tile cuts only a loaded row's slowest axis");
        row *= plan->extent[order[i]];
    }
    int last = order[plan->load_axes - 1];
    if (plan->covering)
        require(route,
                plan->load_axes <= nest_contiguous_axes(nest, SRC) &&
                    nest->read_count * nest->term_count == 1,
                "covered rows have no gaps, and nothing else is read beside them");
    else
        require(route,
                gcd(row * gcd(plan->extent[last], plan_load_extent(plan, last)),
                    expr_divisor(nest_run_length(nest, SRC, plan->load_axes))) %
                        plan->load_width ==
                    0,
                "a loaded row is whole vectors");
    require(route, route->shared_bytes <= route->goal.chip->shared_per_unit, "a tile fits in shared memory");
}

// The elements that an access may reach, if that is known now; else -1.
static int64_t known_extent(const Route *route, const Phase *phase, int operand) {
    const Nest *nest = route->goal.nest;
    if (phase_is_shared(phase, operand))
        return route->shared_bytes / nest->operands[DST].size;
    bool is_fixed =
        nest->pool->program->variable_count == 0 && !nest->family && !(phase->clips && operand == SRC);
    return is_fixed ? expr_from_value(nest->pool, nest->operands[operand].view->extent)->number : -1;
}

static void verify_transfers(const Route *route, const Phase *phase, int operand) {
    ExprPool *pool = route->goal.nest->pool;
    bool is_shared = phase_is_shared(phase, operand);
    int size = goal_element_size(&route->goal, is_shared ? DST : operand);
    const Transfers *transfers = &phase->transfers[operand];
    for (int t = 0; t < transfers->count; t++) {
        const Transfer *transfer = &transfers->list[t];
        if (transfer->count == 1 || expr_is(transfer->access.valid, 0))
            continue;
        Expr *address = transfer->access.offset;
        if (!is_shared)
            address = expr_add(pool, address, goal_skew(&route->goal, operand));
        require(route, is_power_of_two(transfer->count) && transfer->count * size <= VECTOR_BYTES,
                "a transfer is one instruction");
        require(route, expr_divisor(address) % transfer->count == 0, "a vector is aligned");
    }
}

static void verify_bounds_at(const Route *route, const Phase *phase, const Point *point) {
    const Nest *nest = route->goal.nest;
    FOR_EACH_OPERAND (operand, nest) {
        const Transfers *transfers = &phase->transfers[operand];
        int64_t extent = transfers_widest(transfers) ? known_extent(route, phase, operand) : -1;
        expr_begin_walk(nest->pool);
        for (int i = 0; i < transfers->count && extent >= 0; i++) {
            Access access = transfers->list[i].access;
            if (!expr_evaluate(nest->pool, phase->when, point) ||
                !expr_evaluate(nest->pool, access.valid, point))
                continue;
            int64_t offset = expr_evaluate(nest->pool, access.offset, point);
            require(route, offset >= 0 && offset <= extent - transfers->list[i].count,
                    "an access stays inside its buffer");
        }
    }
}

// An access that strays does so first at a corner: in the first or last tile, thread and step.
static void verify_bounds(const Route *route, const Phase *phase) {
    ExprPool *pool = route->goal.nest->pool;
    expr_begin_walk(pool);
    int64_t tiles = expr_evaluate(pool, route->tiles, &(Point){0});
    for (int corner = 0; corner < 8 && tiles > 0 && tiles <= route->tiles->high; corner++)
        verify_bounds_at(route, phase,
                         &(Point){.indices = {[INDEX_TILE] = corner & 1 ? tiles - 1 : 0,
                                              [INDEX_THREAD] = corner & 2 ? route->plan.threads - 1 : 0,
                                              [INDEX_STEP] = corner & 4 ? phase->steps - 1 : 0}});
}

void route_verify(const Route *route) {
    if (!route->plan.is_elastic)
        verify_items(route);
    if (route->plan.staged && !route->plan.is_elastic)
        verify_staging(route);
    for (const Phase *phase = route->phases; phase < route->phases + route->phase_count; phase++) {
        require(route, phase->batch >= 1 && phase->steps % phase->batch == 0, "batches divide the steps");
        require(route, !(phase->when->varies & (1U << INDEX_THREAD | VARIES_BY_STEP)),
                "a whole block enters a phase together");
        require(route, !phase->writes_shared || phase == route->phases || phase[-1].writes_shared,
                "the tile is written before it is read");
        FOR_EACH_OPERAND (operand, route->goal.nest)
            verify_transfers(route, phase, operand);
        verify_bounds(route, phase);
    }
}
