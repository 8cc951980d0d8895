// What the planner promises of formulas, judged without running them.
#include "jit/jit.h"
#include "jit/passes.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Arena arena;
    Request request;
    JitOptions options;
    FormulaPlan plan;
} Planning;

static void plan_sweeps(void *context) {
    Planning *planning = context;
    planning->plan = jit_plan_sweeps(&planning->arena, &planning->request, &planning->options);
}

// From JSON text, with ' for ".
static void plan_text_for(Planning *planning, const char *target, const char *request) {
    Error error;
    char *text = strdup(request);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    *planning = (Planning){.options = {.plan_for = toolchain_target(target)}};
    bool is_planned = request_from_text(&planning->arena, text, strlen(text), &planning->request, &error) &&
                      arena_run(&planning->arena, plan_sweeps, planning, &error);
    free(text);
    cr_assert(is_planned, "%s", error.message);
}

static void plan_text_of(Planning *planning, const char *request) {
    plan_text_for(planning, "sm_90", request);
}

Test(spreads, explain_says_why_a_formula_is_slow) {
    static const struct {
        const char *request, *reason;
    } CASES[] = {
        {"{'axes': {'i': 100000000}, 'formula': 's = sum_over(x[i], i)',"
         " 'views': {'x': {'dtype': 'f32', 'shape': [100000000]}, 's': {'dtype': 'f32', 'shape': []}}}",
         "one block must see all of i"},
        {"{'axes': {'i': 10000000}, 'formula': 'y[i] = x[64 * i]', 'views': {"
         "'x': {'dtype': 'f16', 'shape': [640000000]}, 'y': {'dtype': 'f16', 'shape': [10000000]}}}",
         "the elements of x lie apart"},
        {"{'axes': {'i': 100000000}, 'formula': 'y[2 * i] = x[i]', 'views': {"
         "'x': {'dtype': 'u8', 'shape': [100000000]}, 'y': {'dtype': 'uint4', 'shape': [200000000]}}}",
         "whole bytes of y"},
        {"{'axes': {'i': 100000000}, 'formula': 's += x[i]',"
         " 'views': {'x': {'dtype': 'f32', 'shape': [100000000]}, 's': {'dtype': 'f32', 'shape': []}}}",
         NULL},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        Planning planning;
        const char *text;
        Error error;
        plan_text_of(&planning, CASES[i].request);
        cr_assert(jit_explain(&planning.arena, &planning.request, &planning.options, &text, &error));
        if (CASES[i].reason)
            cr_expect(strstr(text, "slow: ") && strstr(text, CASES[i].reason), "case %d", (int)i);
        else
            cr_expect_null(strstr(text, "slow: "), "case %d", (int)i);
        arena_free(&planning.arena);
    }
}

Test(spreads, stores_share_a_sweep_only_where_they_share_a_read) {
    Planning planning;
    plan_text_of(&planning, "{'axes': {'i': 900, 'j': 700}, 'views': {'x': {'dtype': 'f32', 'shape': [900]},"
                            " 'a': {'dtype': 'f32', 'shape': [900]}, 'b': {'dtype': 'f32', 'shape': [700]},"
                            " 'c': {'dtype': 'f16', 'shape': [900]}},"
                            " 'formula': ['a[i] = x[i] + 1', 'b[j] = j', 'c[i] = x[i]']}");
    cr_assert_eq(planning.plan.count, 2);
    cr_expect_eq(planning.plan.sweeps[0].sweep->store_count, 2);
    arena_free(&planning.arena);
}

Test(spreads, an_unsound_spread_is_seen_to_be) {
    Planning planning;
    plan_text_of(&planning,
                 "{'axes': {'i': 900, 'j': 4096}, 'formula': 'y[j, i] = x[i, j] / sum_over(x[i, j], j)',"
                 " 'views': {'x': {'dtype': 'f32', 'shape': [900, 4096]},"
                 " 'y': {'dtype': 'f32', 'shape': [4096, 900]}}}");
    Spread sound = planning.plan.sweeps->cases->chosen.spread;
    sound.staged = 0;
    sound.digits[0] = sound.digits[1] = (Digits){1, 8, 1, 1};
    cr_assert(spread_is_sound(&sound));
    Spread odd_threads = sound, too_many_slots = sound, staged_in_a_loop = sound;
    odd_threads.digits[0].waves = 3;
    too_many_slots.digits[0].depth = MOST_SLOTS + 1;
    staged_in_a_loop.staged = 1;
    cr_expect_not(spread_is_sound(&odd_threads));
    cr_expect_not(spread_is_sound(&too_many_slots));
    cr_expect_not(spread_is_sound(&staged_in_a_loop));
    arena_free(&planning.arena);
}

Test(spreads, a_formula_whose_first_tiles_overfill_shared_memory_is_planned) {
    Planning planning;
    plan_text_for(&planning, "gfx1100",
                  "{'axes': {'i': 64}, 'views': {'x': {'dtype': 'f32', 'shape': [64]},"
                  " 'y': {'dtype': 'f32', 'shape': [5, 64]}, 'b': {'dtype': 'bit', 'shape': [64]},"
                  " 'u': {'dtype': 'u64', 'shape': [64]}}, 'formula': ['y[0, i] = x[i]', 'y[1, i] = x[i]',"
                  " 'y[2, i] = x[i]', 'b[i] = x[i]', 'y[3, i] = x[i]', 'u[i] = x[i]', 'y[4, i] = x[i]']}");
    const Spread *spread = &planning.plan.sweeps->cases->chosen.spread;
    cr_expect_leq(spread_most_shared(spread), chip_shared_share(planning.plan.chip, spread_threads(spread)));
    arena_free(&planning.arena);
}
