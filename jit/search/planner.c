#include "jit/search/planner.h"

#include "jit/schedule/box.h"
#include "jit/schedule/elastic.h"
#include "jit/schedule/pairs.h"
#include "jit/search/candidates.h"
#include "jit/search/cases.h"
#include "jit/search/estimate.h"
#include "protocol/base/integers.h"

#include <stdlib.h>
#include <string.h>

// Building a route is slow, so plans are taken in order of their estimates, and the search stops when:
// - the next estimate is no longer near the best real cost (see SMALL_PROMISE);
// - MOST_ROUTES_FACTOR times the usual number of routes have been built, which is those asked for plus the
// extra ones;
// - or WORK_BUDGET expression nodes have been requested for each route asked for. Unlike time, that is
// repeatable.
enum { EXTRA_ROUTES = 8, EXTRA_SPARE_ROUTES = 2, MOST_ROUTES_FACTOR = 5, WORK_BUDGET = 80000 };
enum { WARY_ROUTES = 16 };

// Registers for loads in flight. The spare route shares the kernel, so it is kept small.
enum { BATCH_WORDS = 40, SPARE_BATCH_WORDS = 8, GENERAL_BATCH_WORDS = 16 };

// For lengths that may be anything, a small tile is full more often, and is quick when the move is small.
enum { UNKNOWN_SIZE_SHARED_BYTES = 10 << 10 };

// A plan is built if its estimate is below the best cost times SMALL_PROMISE; or, past the usual number of
// routes, times LARGE_PROMISE.
static const double SMALL_PROMISE = 1.02, LARGE_PROMISE = 0.96;

// Below this share of a copy's speed, a move with more than so many tiles gets a second, finer search. Among
// so many plans some look better by the model's error alone, so the winner has to be clearly better.
static const double POOR_SHARE = 0.83, FINE_TILES_PER_UNIT = 8, FINE_PROMISE = 0.985;

static const char MOVE_SEPARATOR[] = "; ", NOTHING[] = "direct nothing", PLAIN[] = "direct plain";
static const char ELASTIC[] = "tile elastic", OR_ELASTIC[] = " or elastic";

typedef struct {
    double cycles;
    int plan;
} Estimate;

static int compare_estimates(const void *x, const void *y) {
    const Estimate *a = x, *b = y;
    if (a->cycles != b->cycles)
        return a->cycles < b->cycles ? -1 : 1;
    return a->plan - b->plan;
}

static Choice weigh(const Plan *plan) {
    Route *route = route_build(plan);
    Cost cost = cost_of_route(route);
    route->shares_lines = cost.geometry.shares_lines;
    return (Choice){route, cost};
}

static Choice choose_plain(const Goal *goal) {
    Plan plain = plan_plain(goal);
    return weigh(&plain);
}

typedef struct {
    const Plan *plan;
    Choice choice;
} Attempt;

static void attempt_route(void *context) {
    Attempt *attempt = context;
    attempt->choice = weigh(attempt->plan);
}

// Near the limits of 64 bits, one plan's offsets may overflow where another's do not. Such a plan has no
// route.
static Choice weigh_if_it_fits(const Plan *plan) {
    Attempt attempt = {.plan = plan};
    arena_attempt(plan->goal->nest->pool->arena, attempt_route, &attempt);
    return attempt.choice;
}

// Also gives the plan its best order.
static double estimate_cycles(Plan *plan) {
    Demand demand = {0};
    double least = 0;
    for (Plan trial = *plan; trial.order < (plan->run_axes < plan->goal->nest->rank ? ORDER_COUNT : 1);
         trial.order++) {
        Geometry geometry = geometry_of(&trial);
        if (trial.order == ORDER_DST)
            demand = demand_estimate(&trial, &geometry);
        double cycles = cost_of(&trial, &geometry, &demand).cycles;
        if (trial.order == ORDER_DST || cycles < least) {
            least = cycles;
            plan->order = trial.order;
        }
    }
    return least;
}

static Choice *rank(const Goal *goal, Grain grain, int most, int *count) {
    ExprPool *pool = goal->nest->pool;
    int plan_count;
    Plan *plans = plan_candidates(goal, grain, &plan_count);
    Estimate *estimates = ARENA_NEW(pool->arena, Estimate, plan_count);
    for (int i = 0; i < plan_count; i++)
        estimates[i] = (Estimate){estimate_cycles(&plans[i]), i};
    qsort(estimates, (size_t)plan_count, sizeof *estimates, compare_estimates);

    Choice *best = ARENA_NEW(pool->arena, Choice, most + 1);

    int most_routes = most + (goal->any_pointer ? EXTRA_SPARE_ROUTES : EXTRA_ROUTES);
    uint64_t deadline = pool->work + (uint64_t)WORK_BUDGET * (uint64_t)most;
    *count = 0;
    for (int i = 0; i < plan_count && i < most_routes * MOST_ROUTES_FACTOR && pool->work < deadline; i++) {
        if (*count == most && estimates[i].cycles >= best[most - 1].cost.cycles *
                                                         (i < most_routes ? SMALL_PROMISE : LARGE_PROMISE))
            break;
        Choice choice = weigh_if_it_fits(&plans[estimates[i].plan]);
        if (!choice.route || route_stages_in_vain(choice.route))
            continue;
        int place = *count;
        for (; place > 0 && best[place - 1].cost.cycles > choice.cost.cycles; place--)
            best[place] = best[place - 1];
        best[place] = choice;
        *count += *count < most;
    }
    if (*count == 0)
        best[(*count)++] = choose_plain(goal);
    return best;
}

// Only a large move that reads each element once is held back by the size of its tiles.
static bool deserves_fine_search(const Goal *goal, const Cost *best) {
    const Nest *nest = goal->nest;
    if (goal->any_pointer || goal->is_general || !goal_reads(goal) || nest->values.adds || nest->is_mirrored)
        return false;
    return best->ideal < POOR_SHARE * best->cycles && best->geometry.fresh == 1 &&
           best->geometry.tiles > FINE_TILES_PER_UNIT * goal->chip->units;
}

Choice *planner_rank(const Goal *goal, int most, int *count) {
    Choice *coarse = rank(goal, GRAIN_COARSE, most, count);
    if (!deserves_fine_search(goal, &coarse->cost))
        return coarse;
    // Estimates know nothing of bank conflicts, so they rank worse on a chip that charges extra for those.
    if (goal->chip->is_untimed && most < WARY_ROUTES)
        coarse = rank(goal, GRAIN_COARSE, WARY_ROUTES, count);
    int fine_count;
    Choice *fine = rank(goal, GRAIN_FINE, most, &fine_count);
    bool is_better = fine->cost.cycles <= FINE_PROMISE * coarse->cost.cycles;
    *count = is_better ? fine_count : (int)min64(*count, most);
    return is_better ? fine : coarse;
}

static Choice choose(const Goal *goal) {
    int count;
    return planner_rank(goal, 1, &count)[0];
}

_Noreturn void refuse_plan(Arena *arena) {
    arena_fail(arena, ERROR_INVALID_ARGUMENT, "plan", "not a plan for this request and target");
}

// A text is never parsed, only matched, so whatever it names is a plan that the planner could have made.
static Choice find_by_text(const Goal *goal, const char *text, size_t size) {
    for (Grain grain = GRAIN_COARSE; grain <= GRAIN_FINE; grain++) {
        int count;
        Plan *plans = plan_candidates(goal, grain, &count);
        *ARENA_PUSH(goal->nest->pool->arena, plans, count) = plan_plain(goal);
        for (Plan *plan = plans; plan < plans + count; plan++)
            for (plan->order = 0; plan->order < ORDER_COUNT; plan->order++) {
                const char *own = plan_text(plan);
                if (strlen(own) == size && memcmp(own, text, size) == 0)
                    return weigh(plan);
            }
    }
    refuse_plan(goal->nest->pool->arena);
}

// For a further route in the kernel of `first`, which must not take shared memory that would cost that one
// its occupancy.
static Goal goal_beside(Goal goal, const Route *first) {
    goal.threads = first->plan.threads;
    int free_share = goal.chip->shared_per_unit / (goal.chip->threads_per_unit / goal.threads) * 3 / 4;
    goal.shared_bytes = (int)max64(first->shared_bytes, min64(free_share, goal.shared_bytes));
    return goal;
}

static Choice choose_spare(const MovePlan *move, bool is_plain) {
    const Route *aligned = move->aligned.route;
    if (!route_needs_alignment(aligned))
        return (Choice){0};
    Goal goal = goal_beside(move->goal, aligned);
    goal.any_pointer = true;
    goal.tiles = move->aligned.cost.geometry.tiles;
    goal.batch_words = SPARE_BATCH_WORDS;
    Choice best = is_plain ? choose_plain(&goal) : choose(&goal);
    // Fewer loads in flight are less code, which pays where each needs much arithmetic.
    Plan plan = best.route->plan;
    for (int words = SPARE_BATCH_WORDS / 2; words > 1; words /= 2) {
        Goal *smaller_goal = arena_copy(goal.nest->pool->arena, plan.goal, 1, sizeof goal);
        smaller_goal->batch_words = words;
        plan.goal = smaller_goal;
        Choice choice = weigh(&plan);
        best = choice.cost.cycles < best.cost.cycles ? choice : best;
    }
    return best;
}

static Choice choose_elastic(Goal goal, const Route *first) {
    goal = goal_beside(goal, first);
    goal.any_pointer = goal.is_general = true;
    goal.shared_bytes = (int)max64(goal.shared_bytes, LEAST_ELASTIC_BYTES);
    return (Choice){.route = elastic_route(&goal)};
}

// Adds the route for the launches that it `suits`, and that no earlier route has taken.
static void add_variant(MovePlan *move, VariantKind kind, const Route *route, Expr *suits) {
    ExprPool *pool = route->goal.nest->pool;
    Expr *one = expr_const(pool, 1), *when = expr_and(pool, suits, expr_less(pool, move->when, one));
    for (const Variant *earlier = move->variants; earlier < move->variants + kind; earlier++)
        if (earlier->route)
            when = expr_and(pool, when, expr_less(pool, earlier->when, one));
    if (!expr_is(when, 0))
        move->variants[kind] = (Variant){route, when};
}

static void add_variants(MovePlan *move, Goal declared, bool has_declared_route) {
    Goal goal = goal_beside(declared, move->aligned.route);
    goal.is_general = true;
    goal.batch_words = GENERAL_BATCH_WORDS;
    goal.most_elements = INT32_MAX;
    const Route *small = choose_plain(&goal).route;
    add_variant(move, VARIANT_SMALL, small, route_is_resident(small));
    if (!has_declared_route)
        return;
    goal.most_elements = MAX_VIEW_SIZE;
    const Route *route = choose(&goal).route;
    add_variant(move, VARIANT_DECLARED, route,
                expr_and(goal.nest->pool, route_suits(route, false), route_has_long_axes(route)));
}

// `wanted` names the usual route, or is NULL.
static MovePlan plan_general_move(const Request *request, Goal declared, const char *wanted, size_t size) {
    ExprPool *pool = declared.nest->pool;
    Assumption usual = assume_the_usual(request, declared.nest, declared.chip);
    bool assumes = usual.nest != declared.nest;
    MovePlan move = {.goal = declared};
    if (!assumes && !wanted) { // perhaps one route suits all values
        move.aligned = choose(&declared);
        if (expr_is(route_suits(move.aligned.route, true), 1)) {
            move.spare = choose_spare(&move, false);
            return move;
        }
    }
    move.goal.nest = usual.nest;
    move.goal.is_general = true;
    move.goal.is_flat = copies_rows_of_any_length(usual.nest) && assumes && !usual.is_typical;
    move.goal.most_elements = INT32_MAX;
    move.goal.threads = DEFAULT_THREADS;
    move.goal.batch_words = GENERAL_BATCH_WORDS;
    if (!usual.is_typical)
        move.goal.shared_bytes = (int)min64(declared.shared_bytes, UNKNOWN_SIZE_SHARED_BYTES);
    move.aligned = wanted ? find_by_text(&move.goal, wanted, size) : choose(&move.goal);
    move.when = expr_and(pool, usual.holds, route_suits(move.aligned.route, true));
    // Each further route takes time to compile, so it is left out where the usual one is likely to be taken.
    if (!usual.is_typical && !(move.goal.is_flat && box_covers_source(declared.nest)))
        add_variants(&move, declared, assumes && needs_declared_route(declared.nest));
    move.spare = choose_elastic(declared, move.aligned.route);
    return move;
}

// A decode step's tokens are in different pages, so each element takes a sector of its own, and a few large
// tiles would leave that to a few compute units. Such launches get small tiles of single elements, with each
// token's side by side.
static void spread_small_launches(MovePlan *move) {
    ExprPool *pool = move->goal.nest->pool;
    Goal goal = goal_beside(move->goal, move->aligned.route);
    goal.nest = goal.nest->unpaged;
    goal.any_pointer = true;
    Plan singles = plan_plain(&goal);
    singles.run_length *= 2; // with one step, compilers make the load wait for the table
    move->spare = weigh(&singles);
    move->is_large = expr_less(pool, expr_const(pool, goal.chip->units / 2), move->aligned.route->tiles);
}

static bool ends_with(const char *text, size_t size, const char *end) {
    return size >= strlen(end) && memcmp(text + size - strlen(end), end, strlen(end)) == 0;
}

// The plan of a move is named by the `size` bytes at `wanted`, unless that is NULL.
static MovePlan plan_move(const Request *request, Goal goal, const char *wanted, size_t size, bool is_plain) {
    MovePlan move = {.goal = goal};
    bool may_stretch = !is_plain && elastic_serves(goal.nest) && request->move_count <= MOST_GENERAL_MOVES;
    if (may_stretch && wanted && size == strlen(ELASTIC) && ends_with(wanted, size, ELASTIC)) {
        move.aligned = choose_plain(&goal);
        move.when = expr_const(goal.nest->pool, 0);
        move.spare = choose_elastic(goal, move.aligned.route);
        return move;
    }
    if (may_stretch && has_variable_length(goal.nest) && (!wanted || ends_with(wanted, size, OR_ELASTIC)))
        return plan_general_move(request, goal, wanted, wanted ? size - strlen(OR_ELASTIC) : 0);
    move.aligned = is_plain ? choose_plain(&goal)
                   : wanted ? find_by_text(&goal, wanted, size)
                            : choose(&goal);
    if (goal.nest->page && !is_plain && !goal.nest->family && !expr_is_const(move.aligned.route->tiles))
        spread_small_launches(&move);
    else
        move.spare = choose_spare(&move, is_plain);
    return move;
}

// The text of the kernel's plan, with `choices` for its moves' first routes.
static const char *join_texts(const KernelPlan *kernel, const Choice *choices) {
    Text text = {.arena = kernel->pool->arena};
    for (int i = 0; i < kernel->count; i++) {
        Expr *when = kernel->moves[i].when;
        if (when && expr_is(when, 0))
            text_printf(&text, "%s%s", i ? MOVE_SEPARATOR : "", ELASTIC);
        else
            text_printf(&text, "%s%s%s", i ? MOVE_SEPARATOR : "", plan_text(&choices[i].route->plan),
                        when ? OR_ELASTIC : "");
    }
    return kernel->count ? text.data : NOTHING;
}

bool options_are_plain(const JitOptions *options) {
    return options->plan && (strcmp(options->plan, "plain") == 0 || strcmp(options->plan, PLAIN) == 0);
}

bool options_allow_rewrites(const JitOptions *options) {
    static const char *const WORDS[] = {" page=", " terms=", " shuffle=", " moves="};
    for (size_t i = 0; i < sizeof WORDS / sizeof *WORDS && options->plan; i++)
        if (strstr(options->plan, WORDS[i]))
            return true;
    return !options->plan;
}

KernelPlan plan_kernel(ExprPool *pool, Request *request, Nest *const *nests, int count,
                       const JitOptions *options) {
    Arena *arena = pool->arena;
    KernelPlan kernel = {.request = request,
                         .pool = pool,
                         .chip = chip_for(&options->plan_for),
                         .threads = DEFAULT_THREADS,
                         .moves = ARENA_NEW(arena, MovePlan, count)};
    bool is_plain = options_are_plain(options);
    const char *wanted = is_plain ? NULL : options->plan;
    Choice chosen[MAX_MOVES] = {0};
    for (int i = 0; i < count; i++) {
        Goal goal = {.nest = nests[i],
                     .chip = kernel.chip,
                     .threads = request->move_count > 1 ? DEFAULT_THREADS : 0,
                     .shared_bytes = kernel.chip->shared_per_block,
                     .batch_words = BATCH_WORDS};
        if (nests[i]->is_mirrored)
            goal.shared_bytes = (int)min64(goal.shared_bytes, PAIR_SHARED_BYTES);
        MovePlan *move = &kernel.moves[kernel.count];
        const char *end = wanted ? strstr(wanted, MOVE_SEPARATOR) : NULL;
        size_t size = end ? (size_t)(end - wanted) : wanted ? strlen(wanted) : 0;
        *move = plan_move(request, goal, wanted, size, is_plain);
        wanted = end ? end + strlen(MOVE_SEPARATOR) : wanted ? "" : NULL;
        kernel.threads = move->aligned.route->plan.threads;
        chosen[kernel.count++] = move->aligned;
    }
    kernel.is_plain = is_plain;
    kernel.text = is_plain ? PLAIN : join_texts(&kernel, chosen);
    if (options->plan && !is_plain && strcmp(options->plan, kernel.text) != 0)
        refuse_plan(arena);
    return kernel;
}

const char **plan_alternatives(const KernelPlan *best, int most, int *count) {
    Arena *arena = best->pool->arena;
    Choice *ranked[MAX_MOVES], row[MAX_MOVES] = {0};
    int counts[MAX_MOVES], longest = 0;
    for (int i = 0; i < best->count && !best->is_plain; i++) {
        ranked[i] = planner_rank(&best->moves[i].goal, most, &counts[i]);
        longest = (int)max64(longest, counts[i]);
    }
    const char **texts = ARENA_NEW(arena, const char *, most + 1);
    texts[0] = best->text;
    *count = 1;
    for (int k = 0; k < longest && *count < most; k++) {
        for (int i = 0; i < best->count; i++)
            row[i] = ranked[i][min64(k, counts[i] - 1)];
        texts[*count] = join_texts(best, row);
        *count += strcmp(texts[*count], best->text) != 0;
    }
    return texts;
}
