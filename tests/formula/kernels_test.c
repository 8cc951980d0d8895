// Formulas on the host against the plain interpreter, with aligned and misaligned pointers: seeded random
// ones, and those of cases.jsonl, which chance would seldom make. Beside the planner's choice they run with
// plans drawn at random, since any of them may be some user's best.
#include "jit/jit.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"
#include "tests/jit/launcher.h"
#include "tests/reference/random.h"
#include "tests/support/support.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
enum { CASES = 6 }; // sanitized kernels take much longer to compile
#else
enum { CASES = 14 };
#endif
enum { MOST_POINTS = 40000, MOST_PLANS = 256 };

typedef enum { PLANNERS_CHOICE, PLAIN, ANY_PLAN } Planning;

static const char *draw_plan(Arena *arena, const json_t *json, JitOptions options, uint64_t seed,
                             Error *error) {
    Request request;
    const char **plans;
    int count;
    if (!request_from_json(arena, json, &request, error) ||
        !jit_plans(arena, &request, &options, MOST_PLANS, &plans, &count, error))
        return NULL;
    return plans[dice_below(&(Dice){seed}, count)];
}

static void check_formula(RandomRequest random, uint64_t seed, const char *target, Planning planning) {
    Arena arena = {0};
    Request request;
    JitKernel kernel;
    Error error;
    JitOptions options = {.plan_for = toolchain_target(target), .plan = planning == PLAIN ? "plain" : NULL};
    if (planning == ANY_PLAN)
        options.plan = draw_plan(&arena, random.request, options, seed, &error);
    bool misaligned = false;
    bool is_made = (planning != ANY_PLAN || options.plan) &&
                   request_from_json(&arena, random.request, &request, &error) &&
                   jit_generate(&arena, &request, &options, &kernel, &error);
    const char *fault =
        is_made ? launcher_check(&kernel, random.request, random.values, seed, &misaligned) : error.message;
    if (fault) {
        // It is too long for Criterion's message.
        json_t *row = json_pack("{sOsO?}", "request", random.request, "values", random.values);
        json_dumpf(row, stderr, JSON_COMPACT);
        fputs("\n", stderr);
        json_decref(row);
        cr_expect_fail("seed %d, %s pointers, for %s with the plan \"%s\": %s", (int)seed,
                       misaligned ? "misaligned" : "aligned", target, options.plan ? options.plan : "",
                       fault);
    }
    arena_free(&arena);
}

// WEFT_TEST_FIRST skips that many cases, to come back to one that failed.
static void check_formulas(int first_seed, int cases, const char *target, Planning planning) {
    for (int i = count_from("WEFT_TEST_FIRST", 0); i < cases * count_from("WEFT_TEST_SCALE", 1); i++) {
        uint64_t seed = (uint64_t)first_seed + (uint64_t)i;
        RandomRequest random = random_formula(seed, MOST_POINTS);
        check_formula(random, seed, target, planning);
        random_request_free(random);
    }
}

// In a plain run each case has one plan, and every other one the planner's.
Test(formulas, at_the_edges_of_the_rules) {
    FILE *file = fopen(SOURCE_DIR "/tests/formula/cases.jsonl", "r");
    cr_assert_not_null(file);
    int count = 0;
    for (json_t *row; (row = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(row), count++) {
        RandomRequest job = {json_object_get(row, "request"), json_object_get(row, "values")};
        for (int i = 0; i < count_from("WEFT_TEST_SCALE", 1); i++)
            check_formula(job, 1000 * (uint64_t)count + (uint64_t)i, i % 2 ? "gfx942" : "sm_90",
                          i == count % 2 ? PLANNERS_CHOICE : ANY_PLAN);
    }
    cr_expect(count > 0 && feof(file), "case %d cannot be read", count + 1);
    fclose(file);
}

Test(formulas, with_the_planners_choice) {
    check_formulas(0, CASES, "sm_90", PLANNERS_CHOICE);
}

Test(formulas, with_the_plain_plan) {
    check_formulas(100000, CASES / 2, "host", PLAIN);
}

Test(formulas, with_any_plan) {
    check_formulas(200000, CASES, "sm_90", ANY_PLAN);
}

Test(formulas, with_any_plan_for_wave_64) {
    check_formulas(300000, CASES, "gfx942", ANY_PLAN);
}
