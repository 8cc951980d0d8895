// An illegal plan or a damaged route is an internal error that names its rule, and never a kernel.
#include "jit/schedule/verify.h"
#include "tests/jit/runner.h"

#include <criterion/criterion.h>
#include <string.h>

static const char TRANSPOSE[] =
    "{'src': {'dtype': 'f16', 'shape': [1024, 2048], 'chain': [{'op': 'permute', 'order': [1, 0]}]}}";
static const char ODD_COPY[] = "{'src': {'dtype': 'f32', 'shape': [100003]}}";
static const char PADDED[] =
    "{'src': {'dtype': 'f32', 'shape': [500, 64]}, 'dst': {'shape': [500, 64], 'strides': [68, 1]}}";

typedef struct {
    Route *route;
    Route *(*damage)(Route *route);
} Damage;

static void damage_and_verify(void *context) {
    Damage *damage = context;
    route_verify(damage->damage(damage->route));
}

static void expect_refusal(const char *request, Route *(*damage)(Route *route), const char *rule) {
    Trial trial;
    Error error;
    trial_open_text(&trial, request, NULL, "sm_90", NULL);
    cr_assert_not(arena_run(&trial.arena, damage_and_verify,
                            &(Damage){trial.plan.moves->aligned.route, damage}, &error),
                  "%s: %s", rule, trial.plan.text);
    cr_expect(error.code == ERROR_INTERNAL && strstr(error.message, rule), "%s", error.message);
    trial_close(&trial);
}

static Route *drop_the_edges(Route *route) {
    route->plan.edges = EDGES_WHOLE;
    return route_build(&route->plan);
}

static Route *peel_across_gaps(Route *route) {
    route->plan.run_axes = 2;
    route->plan.edges = EDGES_PEELED;
    return route;
}

static Route *lengthen_the_run(Route *route) {
    route->plan.run_length += route->plan.width;
    return route_build(&route->plan);
}

static Route *shrink_the_tile(Route *route) {
    route->shared_bytes /= 2;
    return route;
}

static Route *move_a_store(Route *route, int elements) {
    Access *store = &route->phases[route->phase_count - 1].transfers[DST].list->access;
    store->offset = expr_plus(route->goal.nest->pool, store->offset, elements);
    return route;
}

static Route *misalign_a_store(Route *route) {
    return move_a_store(route, 1);
}

static Route *store_before_the_buffer(Route *route) {
    return move_a_store(route, -16);
}

Test(verify, an_illegal_plan_is_refused) {
    expect_refusal(ODD_COPY, drop_the_edges, "whole items");
    expect_refusal(PADDED, peel_across_gaps, "no gaps");
    expect_refusal(TRANSPOSE, lengthen_the_run, "is a box");
}

Test(verify, a_damaged_route_is_refused) {
    expect_refusal(TRANSPOSE, shrink_the_tile, "inside its buffer");
    expect_refusal(TRANSPOSE, misalign_a_store, "aligned");
    expect_refusal(TRANSPOSE, store_before_the_buffer, "inside its buffer");
}
