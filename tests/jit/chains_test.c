// Seeded random requests on the host against the plain interpreter: with the planner's choice, with the plain
// plan, and with candidates drawn at random, since any of them may be some user's best.
#include "tests/jit/runner.h"
#include "tests/reference/random.h"

#include <criterion/criterion.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
enum { CASES = 12 }; // sanitized kernels take much longer to compile
#else
enum { CASES = 30 };
#endif
enum { MOST_INDICES = 60000 };

typedef enum { DIRECT, REGISTERS, TILE, PEELED, SHIFTED, COVERING, MERGED, KINDS } Kind;
static const char *const KIND_NAMES[] = {"direct",  "registers", "tile",  "peeled",
                                         "shifted", "covering",  "merged"};

static bool is_kind(const Plan *plan, Kind kind) {
    if (kind <= TILE)
        return strcmp(plan_schedule(plan), KIND_NAMES[kind]) == 0;
    if (kind == MERGED)
        return plan->goal->nest->merged_dst;
    return kind == COVERING ? plan->covering : plan->edges == (kind == PEELED ? EDGES_PEELED : EDGES_SHIFTED);
}

typedef struct {
    Trial trial;
    uint64_t seed;
    int reached[KINDS];
} Draw;

// Favours the kind of plan that has been reached least.
static void redraw_route(Draw *draw, Choice *choice, const Goal *goal) {
    int count, fewest = INT32_MAX;
    Plan *plans = plan_candidates(goal, GRAIN_FINE, &count), chosen = plan_plain(goal);
    for (int i = 0; i < count; i++) {
        const Plan *plan = &plans[(draw->seed * 2654435761U + (uint64_t)i) % (uint64_t)count];
        for (Kind kind = 0; kind < KINDS; kind++)
            if (is_kind(plan, kind) && draw->reached[kind] < fewest) {
                fewest = draw->reached[kind];
                chosen = *plan;
            }
    }
    chosen.order = (TileOrder)(draw->seed % ORDER_COUNT);

    for (Kind kind = 0; kind < KINDS; kind++)
        draw->reached[kind] += is_kind(&chosen, kind);
    choice->route = route_build(&chosen);
    choice->cost = cost_of_route(choice->route);
}

static void redraw_routes(void *context) {
    Draw *draw = context;
    for (MovePlan *move = draw->trial.plan.moves; move < draw->trial.plan.moves + draw->trial.plan.count;
         move++) {
        Goal goal = trial_one_route(move);
        goal.threads = draw->trial.plan.threads;
        redraw_route(draw, &move->aligned, &goal);
        goal.any_pointer = true;
        move->spare.route = NULL;
        if (route_needs_alignment(move->aligned.route))
            redraw_route(draw, &move->spare, &goal);
    }
}

static bool reached_all(const Draw *draw) {
    for (Kind kind = 0; kind < KINDS; kind++)
        if (!draw->reached[kind])
            return false;
    return true;
}

static void check_chains(uint64_t first_seed, const char *target, const char *plan, bool redraws) {
    Draw draw = {0};
    // Goes on for a while past its count if some kind of plan has not come up.
    int cases = CASES * trial_scale();
    for (int i = 0; i < cases || (redraws && i < cases + 100 && !reached_all(&draw)); i++) {
        draw.seed = first_seed + (uint64_t)i;
        RandomRequest random = random_request(draw.seed, MOST_INDICES);
        trial_open(&draw.trial, random.request, random.values, target, plan);
        if (redraws)
            trial_call(&draw.trial, redraw_routes, &draw);
        trial_run(&draw.trial, draw.seed);
        trial_close(&draw.trial);
        random_request_free(random);
    }
    for (Kind kind = 0; kind < KINDS && redraws; kind++)
        cr_expect_gt(draw.reached[kind], 0, "no %s plan was reached", KIND_NAMES[kind]);
}

// B = 3 B, or B = A B. Scaling shows an element that is read after it was written, or written twice.
static json_t *scaling_in_place(Dice *dice) {
    RandomShape shape = random_shape(dice, MOST_INDICES);
    int tables = 0;
    json_t *view = random_view(dice, shape, (RandomViewOptions){dice_below(dice, 4), true, &tables});
    json_object_set_new(view, "buffer", json_string("both"));
    json_object_set_new(view, "dtype", json_string(dice_chance(dice, 50) ? "f16" : "f32"));
    if (dice_chance(dice, 50))
        return json_pack("{sososi}", "src", json_deep_copy(view), "dst", view, "scale", 3);
    json_t *other = random_view(dice, shape, (RandomViewOptions){dice_below(dice, 4), false, NULL});
    json_object_set_new(other, "dtype", json_string("f16"));
    return json_pack("{sososo}", "src", other, "scale", json_deep_copy(view), "dst", view);
}

// With any candidate; or with variables, and then the planner's choice.
Test(chains, in_place) {
    Draw draw = {0};
    for (draw.seed = 0; draw.seed < (uint64_t)CASES / 2 * trial_scale(); draw.seed++) {
        Dice dice = {draw.seed};
        json_t *request = scaling_in_place(&dice);
        json_t *values = draw.seed % 3 == 0 ? random_variables(&dice, request) : NULL;
        trial_open(&draw.trial, request, values, draw.seed % 2 ? "sm_90" : "gfx90a", NULL);
        if (!values)
            trial_call(&draw.trial, redraw_routes, &draw);
        trial_run(&draw.trial, draw.seed);
        trial_close(&draw.trial);
        json_decref(request);
        json_decref(values);
    }
}

Test(chains, with_the_planners_choice) {
    check_chains(0, "host", NULL, false);
}

Test(chains, with_the_plain_plan) {
    check_chains(100000, "host", "plain", false);
}

Test(chains, with_any_candidate) {
    check_chains(200000, "sm_90", NULL, true);
}

Test(chains, with_any_candidate_for_wave_64) {
    check_chains(300000, "gfx90a", NULL, true);
}

Test(chains, with_any_candidate_for_wave_32) {
    check_chains(400000, "gfx1100", NULL, true);
}
