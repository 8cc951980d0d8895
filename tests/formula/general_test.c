// Formulas whose inner lengths are variables, with plans drawn at random, against the interpreter: at values
// on both sides of all that their cases assume.
#include "jit/emit/formula/sweeps.h"
#include "jit/jit.h"
#include "jit/passes.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"
#include "tests/jit/launcher.h"
#include "tests/reference/random.h"
#include "tests/support/support.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_POINTS = 20000, MOST_PLANS = 48, RANDOM_FORMULAS = 3, RANDOM_VALUES = 5, SPARE = MOST_CASES };

typedef struct {
    Arena arena;
    json_t *json;
    uint64_t seed;
    bool draws_plan;
    Request request;
    FormulaPlan plan;
    JitKernel kernel;
} General;

static void generate(void *context) {
    General *general = context;
    JitOptions options = {.plan_for = toolchain_target(general->seed % 2 ? "gfx942" : "sm_90")};
    general->plan = jit_plan_sweeps(&general->arena, &general->request, &options);
    if (general->draws_plan) {
        int count;
        const char **texts = formula_alternatives(&general->plan, MOST_PLANS, &count);
        options.plan = texts[dice_below(&(Dice){general->seed}, count)];
        general->plan = jit_plan_sweeps(&general->arena, &general->request, &options);
    }
    general->kernel = emit_sweeps(&general->plan);
}

static void general_open(General *general, json_t *json, uint64_t seed, bool draws_plan) {
    Error error;
    *general = (General){.json = json, .seed = seed, .draws_plan = draws_plan};
    cr_assert(request_from_json(&general->arena, json, &general->request, &error) &&
                  arena_run(&general->arena, generate, general, &error),
              "seed %d: %s", (int)seed, error.message);
}

// From JSON text, with ' for ". Every capital letter is a variable of any size.
static json_t *request_of(const char *move) {
    char *text = strdup(move);
    json_t *vars = json_object();
    for (char *at = text; *at; at++) {
        if (*at == '\'')
            *at = '"';
        if (*at >= 'A' && *at <= 'Z')
            json_object_setn_new(vars, at, 1, json_pack("{sI}", "max", (json_int_t)1 << 40));
    }
    json_t *request = json_loads(text, 0, NULL);
    cr_assert_not_null(request, "%s", move);
    json_object_set_new(request, "vars", vars);
    free(text);
    return request;
}

// Of the first sweep.
static int case_taken(General *general, const json_t *values) {
    const Program *program = general->request.program;
    const SweepPlan *sweep = general->plan.sweeps;
    int64_t numbers[MAX_VARIABLES] = {0};
    for (int i = 0; i < program->variable_count; i++)
        numbers[i] = json_integer_value(json_object_get(values, program->variables[i].name));
    int taken = SPARE;
    for (int i = 0; i < sweep->case_count; i++) {
        expr_begin_walk(general->plan.pool);
        if (expr_evaluate(general->plan.pool, sweep->cases[i].when, &(Point){.variables = numbers})) {
            cr_expect_eq(taken, SPARE, "two cases take one launch");
            taken = i;
        }
    }
    return taken;
}

static void check_at(General *general, json_t *values) {
    bool misaligned;
    const char *fault = launcher_check(&general->kernel, general->json, values, general->seed, &misaligned);
    if (!fault)
        return;
    json_t *row = json_pack("{sOsO}", "request", general->json, "values", values);
    json_dumpf(row, stderr, JSON_COMPACT); // it is too long for Criterion's message
    json_decref(row);
    cr_expect_fail("seed %d, %s pointers, with the plan \"%s\": %s", (int)general->seed,
                   misaligned ? "misaligned" : "aligned", general->plan.text, fault);
}

static const char PER_TOKEN[] =
    "{'axes': {'t': 'T', 'k': 'D'}, 'views': {'x': {'dtype': 'bf16', 'shape': ['T', 'D']},"
    " 'q': {'dtype': 'f8e4m3', 'shape': ['T', 'D']}, 's': {'dtype': 'f32', 'shape': ['T']}},"
    " 'formula': ['m = max_over(abs(x[t, k]), k) / 448', 'q[t, k] = x[t, k] / m', 's[t] = m']}";

static const char GROUPS_IN_PLACE[] =
    "{'axes': {'t': 'T', 'g': 3, 'i': 'D'}, 'views': {'x': {'dtype': 'i32', 'shape': ['T', '3 * D']},"
    " 's': {'dtype': 'i64', 'shape': [3, 'T']}}, 'formula': ['v = x[t, D * g + i]',"
    " 'x[t, D * g + i] = v - min_over(v, i)', 's[g, t] += sum_over(v, i)']}";

static const char ROPE[] =
    "{'axes': {'t': 'T', 'h': 'H', 'j': 'D // 2'}, 'views': {'x': {'dtype': 'bf16', 'shape': ['T', 'H', "
    "'D']},"
    " 'c': {'dtype': 'f32', 'shape': ['T', 'D // 2']}, 'y': {'dtype': 'bf16', 'shape': ['H', 'T', 'D']}},"
    " 'formula': ['y[h, t, j] = x[t, h, D // 2 + j] * c[t, j]',"
    " 'y[h, t, D // 2 + j] = x[t, h, j] - c[t, j]']}";

// A length, and the case that must take it.
typedef struct {
    int length, taken;
} Expected;

static void check_lengths(json_t *request, const Expected *lengths, size_t count) {
    for (int i = 0; i < count_from("WEFT_TEST_SCALE", 1); i++) {
        General general;
        general_open(&general, request, 2 * (uint64_t)i + count % 2, true);
        cr_assert_not_null(general.plan.sweeps->cases->when);
        for (const Expected *each = lengths; each < lengths + count; each++) {
            // A short row has more tokens, so that teams fill one block and part of another.
            int tokens = each->length > 500 ? 2 : 4200 / (each->length + 14);
            json_t *values = json_pack("{sisisi}", "D", each->length, "T", tokens, "H", 3);
            cr_expect_eq(case_taken(&general, values), each->taken, "length %d", each->length);
            check_at(&general, values);
            json_decref(values);
        }
        arena_free(&general.arena);
    }
    json_decref(request);
}

#define CHECK_LENGTHS(request, ...) \
    check_lengths(request, (Expected[]){__VA_ARGS__}, sizeof((Expected[]){__VA_ARGS__}) / sizeof(Expected))

Test(general, a_row_of_any_length_is_reduced) {
    CHECK_LENGTHS(request_of(PER_TOKEN), {0, SPARE}, {1, SPARE}, {8, SPARE}, {16, 1}, {17, SPARE}, {32, 1},
                  {80, 0}, {128, 0}, {144, 0}, {1024, 0}, {1040, 0}, {2064, 0}, {4112, 0}, {8191, SPARE},
                  {8192, 0}, {8208, 1});
}

Test(general, groups_of_any_size_are_reduced_in_place) {
    CHECK_LENGTHS(request_of(GROUPS_IN_PLACE), {0, SPARE}, {3, SPARE}, {4, 1}, {132, 0}, {1028, 0},
                  {8196, 1});
}

Test(general, heads_of_any_size_are_rotated) {
    CHECK_LENGTHS(request_of(ROPE), {0, SPARE}, {1, SPARE}, {8, SPARE}, {16, 0}, {80, 0}, {81, SPARE},
                  {1040, 0});
}

Test(general, a_typical_length_has_a_case_of_its_own) {
    json_t *request = request_of(PER_TOKEN);
    json_object_set_new(json_object_get(json_object_get(request, "vars"), "D"), "typical", json_integer(100));
    CHECK_LENGTHS(request, {100, 0}, {99, SPARE}, {101, SPARE}, {96, 1}, {8208, 1});
}

Test(general, a_launch_of_too_many_tiles_takes_the_spare) {
    General general;
    json_t *request = request_of(PER_TOKEN), *values = json_pack("{sisi}", "D", 8192, "T", 1 << 22);
    general_open(&general, request, 0, false);
    cr_expect_eq(case_taken(&general, values), 0);
    json_object_set_new(values, "T", json_integer(1 << 23));
    cr_expect_eq(case_taken(&general, values), SPARE);
    arena_free(&general.arena);
    json_decref(values);
    json_decref(request);
}

Test(general, the_usual_launches_have_vectors_and_explain_says_which_they_are) {
    General general;
    json_t *request = request_of(PER_TOKEN);
    general_open(&general, request, 0, false);
    cr_expect_eq(general.kernel.widest_load, 16);
    cr_expect_eq(general.kernel.widest_store, 16);
    const char *text;
    Error error;
    JitOptions options = {.plan_for = toolchain_target("sm_90")};
    cr_assert(jit_explain(&general.arena, &general.request, &options, &text, &error));
    cr_expect_not_null(strstr(text, "where D is a multiple of 16, and there are 33 to 8192 points along k:"),
                       "%s", text);
    cr_expect_not_null(strstr(text, general.plan.text), "%s", text);
    arena_free(&general.arena);
    json_decref(request);
}

Test(general, an_outer_length_needs_no_cases) {
    General general;
    json_t *request = request_of("{'axes': {'t': 'T', 'k': 100}, 'formula': 's[t] = max_over(x[t, k], k)',"
                                 " 'views': {'x': {'dtype': 'bf16', 'shape': ['T', 100]},"
                                 " 's': {'dtype': 'f32', 'shape': ['T']}}}");
    general_open(&general, request, 0, false);
    cr_expect_null(general.plan.sweeps->cases->when);
    arena_free(&general.arena);
    json_decref(request);
}

// Each length is kept, or lowered to whole vectors, to just off them, or to anything.
static json_t *lowered(json_t *values, Dice *dice) {
    json_t *result = json_deep_copy(values), *value;
    const char *name;
    json_object_foreach(result, name, value) {
        int64_t length = json_integer_value(value), unit = DICE_PICK(dice, ((int[]){1, 8, 32, 32}));
        if (!strchr(name, 'N') || length < unit || dice_chance(dice, 40))
            continue;
        length = unit * dice_between(dice, unit > 1, length / unit);
        json_integer_set(value, length - (length > 0 && dice_chance(dice, 15)));
    }
    return result;
}

// WEFT_TEST_FIRST skips that many formulas, to come back to one that failed.
Test(general, random_formulas_are_right_at_any_lengths) {
    for (int i = count_from("WEFT_TEST_FIRST", 0); i < RANDOM_FORMULAS * count_from("WEFT_TEST_SCALE", 1);
         i++) {
        Dice dice = {400000 + (uint64_t)i};
        RandomRequest random = random_general_formula(dice.state, MOST_POINTS);
        General general;
        general_open(&general, random.request, dice.state, i % 3 > 0);
        check_at(&general, random.values);
        for (int k = 0; k < RANDOM_VALUES; k++) {
            json_t *values = lowered(random.values, &dice);
            check_at(&general, values);
            json_decref(values);
        }
        arena_free(&general.arena);
        random_request_free(random);
    }
}
