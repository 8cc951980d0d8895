// General kernels: each of their routes is right at any values, and the launch takes the one that suits them.
#include "tests/jit/runner.h"
#include "tests/reference/random.h"

#include <criterion/criterion.h>
#include <string.h>

enum { MOST_ELEMENTS = 60000 };

#define VARS3 "'vars': {'A': {'max': 1000000}, 'B': {'max': 1000000}, 'C': {'max': 1000000}}, "
#define VARS4 "'vars': {'A': {'max': 65536}, 'B': {'max': 65536}, 'C': {'max': 65536}, 'D': {'max': 65536}}, "
#define PERMUTED(dtype, shape, order) \
    "'src': {'dtype': '" dtype "', 'shape': " shape ", 'chain': [{'op': 'permute', 'order': " order "}]}"

#define MATRIX \
    "{'vars': {'A': {'max': 65536}, 'B': {'max': 65536}}, " PERMUTED("f16", "['A', 'B']", "[1, 0]") "}"

// Lengths on both sides of every limit that shapes a tile.
static void draw_values(Trial *trial, Dice *dice) {
    static const int LENGTHS[] = {1,  1,  2,  3,   4,   7,   8,   16,  17,   31,
                                  49, 64, 65, 128, 129, 255, 256, 513, 1024, 9001};
    const Program *program = trial->request.program;
    for (int64_t elements = INT64_MAX; elements > MOST_ELEMENTS;) {
        elements = 1;
        for (int i = 0; i < program->variable_count; i++) {
            int length = DICE_PICK(dice, LENGTHS);
            json_object_set_new(trial->values, program->variables[i].name, json_integer(length));
            elements *= length;
        }
    }
}

static void check_many_values(const char *request, const char *target, const char *plan) {
    Trial trial;
    Dice dice = {strlen(request)};
    trial_open_text(&trial, request, NULL, target, plan);
    cr_assert_not_null(trial.plan.moves->when, "%s", request);
    for (int i = 0; i < 25 * trial_scale(); i++) {
        draw_values(&trial, &dice);
        trial_run(&trial, (uint64_t)i);
    }
    trial_close(&trial);
}

Test(general, the_elastic_route_moves_any_box) {
    static const char *const CASES[][2] = {
        {"{" VARS3 PERMUTED("f16", "['A', 'B', 'C']", "[0, 2, 1]") "}", "sm_90"},
        {"{" VARS4 PERMUTED("u8", "['A', 'B', 'C', 'D']", "[3, 2, 1, 0]") "}", "gfx90a"},
        {"{" VARS4 PERMUTED("f32", "['A', 'B', 'C', 'D']", "[0, 2, 1, 3]") ", 'dst': {'dtype': 'bf16'}}",
         "sm_90"},
        {"{" VARS3 PERMUTED("bf16", "['A', 'B', 'C']", "[1, 2, 0]") ", 'mode': 'add'}", "sm_90"},
        {"{" VARS3 PERMUTED("c64", "['A', 'B', 'C']", "[2, 0, 1]") "}", "gfx1100"},
        {"{" VARS3 "'src': {'dtype': 'u8', 'shape': ['A', 'B', 'C'], 'chain': [{'op': 'flip', 'dim': 1},"
         " {'op': 'pad', 'dim': 0, 'left': 1, 'right': 2}]}, 'dst': {'dtype': 'f32'}, 'pad_value': 7}",
         "sm_90"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        check_many_values(CASES[i][0], CASES[i][1], "tile elastic");
}

Test(general, the_elastic_route_takes_any_chain) {
    for (uint64_t seed = 0, tried = 0; tried < 14 * (uint64_t)trial_scale(); seed++) {
        RandomRequest random = random_request(500000 + seed, MOST_ELEMENTS);
        const char *target = seed % 2 ? "sm_90" : "gfx942";
        Trial trial;
        trial_open(&trial, random.request, random.values, target, NULL);
        bool is_served =
            trial.request.move_count == 1 && trial.plan.count == 1 && trial.plan.moves->goal.nest->rank <= 8;
        trial_close(&trial);
        if (is_served) {
            trial_open(&trial, random.request, random.values, target, "tile elastic");
            trial_run(&trial, seed);
            trial_close(&trial);
            tried++;
        }
        random_request_free(random);
    }
}

Test(general, all_routes_together_are_right) {
    static const char *const LARGE[] = {"{'A': 601, 'B': 515}", "{'A': 3, 'B': 60001}"}; // declared, elastic
    Trial trial;
    trial_open_text(&trial, MATRIX, NULL, "sm_90", NULL);
    for (size_t i = 0; i < sizeof LARGE / sizeof *LARGE; i++) {
        json_decref(trial.values);
        trial.values = trial_json(LARGE[i]);
        trial_run(&trial, i);
    }
    trial_close(&trial);
    check_many_values("{" VARS3 PERMUTED("f16", "['A', 'B', 'C']", "[0, 2, 1]") "}", "sm_90", NULL);
    check_many_values(
        "{'vars': {'A': {'max': 9999, 'typical': 3}, 'B': {'max': 9999, 'typical': 1024}}, " PERMUTED(
            "u8", "['A', 'B']", "[1, 0]") "}",
        "gfx942", NULL);
}

typedef struct {
    Trial trial;
    Value usual, variants[VARIANT_COUNT];
} Routes;

static void find_conditions(void *context) {
    Routes *routes = context;
    const MovePlan *move = routes->trial.plan.moves;
    ExprPool *pool = routes->trial.plan.pool;
    routes->usual = expr_to_value(pool, move->when);
    for (int i = 0; i < VARIANT_COUNT; i++)
        routes->variants[i] =
            expr_to_value(pool, move->variants[i].route ? move->variants[i].when : expr_const(pool, 0));
}

// Gives the launch's blocks.
static int64_t expect_route_alone(const char *request, const char *values, const char *wanted) {
    Routes routes;
    Trial *trial = &routes.trial;
    trial_open_text(trial, request, values, "sm_90", NULL);
    trial_call(trial, find_conditions, &routes);
    const char *taken = trial_holds(trial, routes.usual)                        ? "usual"
                        : trial_holds(trial, routes.variants[VARIANT_SMALL])    ? "small"
                        : trial_holds(trial, routes.variants[VARIANT_DECLARED]) ? "declared"
                                                                                : "elastic";
    cr_expect_str_eq(taken, wanted, "%s takes the %s route", values, taken);
    JitKernel kernel = trial_emit(trial);
    int64_t grid = trial_grid(trial, &kernel);
    trial_close(trial);
    return grid;
}

// Also checks that a large launch has no more blocks than tiles of 6 KiB would need.
static void expect_route(const char *request, const char *values, int64_t bytes, const char *wanted) {
    int64_t grid = expect_route_alone(request, values, wanted);
    cr_expect_leq(grid, bytes / 6144 + 700, "%s", values);
}

Test(general, a_launch_takes_the_route_that_fills_its_tiles) {
    const char *images = "{" VARS3 PERMUTED("f16", "['A', 'B', 'C']", "[0, 2, 1]") "}";
    expect_route(images, "{'A': 64, 'B': 256, 'C': 3136}", 64 * 256 * 3136 * 2, "usual");
    expect_route(images, "{'A': 1, 'B': 16, 'C': 7168}", 16 * 7168 * 2, "usual");
    expect_route(images, "{'A': 1, 'B': 13, 'C': 7168}", 13 * 7168 * 2, "small");
    expect_route(MATRIX, "{'A': 16381, 'B': 8191}", 16381 * 8191 * 2, "declared");
    expect_route(images, "{'A': 512, 'B': 3, 'C': 50176}", 512 * 3 * 50176 * 2, "elastic");
    expect_route(images, "{'A': 1024, 'B': 2048, 'C': 9}", 1024 * 2048 * 9 * 2, "elastic");
    expect_route(images, "{'A': 1000000, 'B': 8, 'C': 8}", 1000000 * 8 * 8 * 2, "elastic");
    const char *heads = "{" VARS4 PERMUTED("bf16", "['A', 'B', 'C', 'D']", "[0, 2, 1, 3]") "}";
    expect_route(heads, "{'A': 8, 'B': 4096, 'C': 32, 'D': 128}", 8 * 4096 * 32 * 128 * 2, "usual");
    expect_route(heads, "{'A': 8, 'B': 4096, 'C': 32, 'D': 8}", 8 * 4096 * 32 * 8 * 2, "elastic");
}

Test(general, rows_are_expected_to_be_whole_vectors_and_positions_are_not) {
    const char *slice = "{" VARS4 "'src': {'dtype': 'f32', 'shape': ['A', 'B'],"
                        " 'chain': [{'op': 'slice', 'dim': 0, 'begin': 'C', 'end': 'D'}]}, 'dst': {}}";
    expect_route_alone(slice, "{'A': 50001, 'B': 1024, 'C': 7, 'D': 40010}", "usual");
    const char *named_backwards = "{" VARS3 PERMUTED("f16", "['C', 'B', 'A']", "[0, 1, 2]") "}";
    expect_route_alone(named_backwards, "{'A': 128, 'B': 33, 'C': 4001}", "usual");
}

Test(general, a_length_between_two_positions_is_planned_as_a_large_one) {
    Trial trial;
    trial_open_text(&trial,
                    "{" VARS3 "'src': {'dtype': 'bf16', 'shape': ['A', 4096],"
                    " 'chain': [{'op': 'slice', 'dim': 0, 'begin': 'B', 'end': 'C'}]}, 'dst': {}}",
                    NULL, "sm_90", NULL);
    JitKernel kernel = trial_emit(&trial);
    cr_expect(kernel.widest_load == 16 && kernel.widest_store == 16, "%s", trial.plan.text);
    trial_close(&trial);
}

Test(general, typical_values_get_the_plan_of_fixed_ones) {
    Trial typical, fixed;
    trial_open_text(
        &typical,
        "{'vars': {'A': {'max': 65536, 'typical': 512}, 'B': {'max': 65536, 'typical': 3},"
        " 'C': {'max': 65536, 'typical': 50176}}, " PERMUTED("f16", "['A', 'B', 'C']", "[0, 2, 1]") "}",
        NULL, "sm_90", NULL);
    trial_open_text(&fixed, "{" PERMUTED("f16", "[512, 3, 50176]", "[0, 2, 1]") "}", NULL, "sm_90", NULL);
    const Cost *ours = &typical.plan.moves->aligned.cost, *theirs = &fixed.plan.moves->aligned.cost;
    cr_expect_lt(ours->cycles, 1.05 * theirs->cycles, "%s against %s", typical.plan.text, fixed.plan.text);
    trial_close(&typical);
    trial_close(&fixed);
}

// It is planned at a size that calls for vectors, and run at a small one.
Test(general, a_stated_skew_gets_whole_vectors) {
    static const char *const REQUESTS[] = {
        "{'skew': {'src': 2, 'dst': 6}, 'vars': {'A': {'max': 65536}}, " PERMUTED("f16", "['A', 256, 136]",
                                                                                  "[0, 2, 1]") "}",
        "{'skew': {'src': 36, 'dst': 4}, 'vars': {'A': {'max': 65536}}, " PERMUTED("f32", "['A', 256, 72]",
                                                                                   "[0, 2, 1]") "}",
    };
    for (size_t i = 0; i < sizeof REQUESTS / sizeof *REQUESTS; i++) {
        Trial trial;
        trial_open_text(&trial, REQUESTS[i], "{'A': 3}", "sm_90", NULL);
        trial_run(&trial, i);
        cr_expect(trial.kernel.widest_load == 16 && trial.kernel.widest_store >= 8, "%s", trial.plan.text);
        trial_close(&trial);
    }
}
