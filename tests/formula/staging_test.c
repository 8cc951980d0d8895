// Spreads that stage all that they can, where the planner would seldom stage it, against the interpreter.
#include "jit/emit/formula/sweeps.h"
#include "jit/passes.h"
#include "protocol/base/integers.h"
#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"
#include "tests/jit/launcher.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 64 };

typedef struct {
    Arena arena;
    Request request;
    int most_blocks; // in the grid, or 0 for as many as the chip allows
    JitKernel kernel;
} Staging;

// The threads all lie along the strand of axis 0, so that every other strand has several tiles.
static void stage_all(Spread *spread) {
    const Braid *braid = spread->braid;
    for (int s = 0; s < braid->count; s++)
        spread->digits[s] = braid->strands[s].mask & 1 ? (Digits){1, THREADS, 1, 1} : (Digits){2, 1, 1, 1};
    spread->staged = 0;
    for (int i = 0; i < braid->sweep->stream_count; i++)
        spread->staged |= braid->sweep->streams[i].can_be_staged && !braid->sweep->owned ? bit(i) : 0;
}

static void emit_staged(void *context) {
    Staging *staging = context;
    JitOptions options = {.plan_for = toolchain_target("sm_90"), .plan = "plain"};
    FormulaPlan plan = jit_plan_sweeps(&staging->arena, &staging->request, &options);
    Chip chip = *plan.chip;
    chip.max_threads = staging->most_blocks ? (int64_t)staging->most_blocks * THREADS : chip.max_threads;
    plan.chip = &chip;
    plan.threads = THREADS;
    for (int i = 0; i < plan.count; i++)
        stage_all(&plan.sweeps[i].cases->chosen.spread);
    staging->kernel = emit_sweeps(&plan);
}

// From JSON text, with ' for ".
static void check_staged(const char *request, int most_blocks) {
    char *text = strdup(request);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *json = json_loads(text, 0, NULL);
    free(text);
    Staging staging = {.most_blocks = most_blocks};
    Error error;
    bool misaligned;
    cr_assert(request_from_json(&staging.arena, json, &staging.request, &error) &&
                  arena_run(&staging.arena, emit_staged, &staging, &error),
              "%s", error.message);
    cr_expect_gt(staging.kernel.shared_bytes, 0);
    const char *fault = launcher_check(&staging.kernel, json, NULL, 1, &misaligned);
    cr_expect_null(fault, "%s", fault);
    json_decref(json);
    arena_free(&staging.arena);
}

Test(staging, a_store_in_place_is_made_once_beside_a_store_with_more_axes) {
    check_staged("{'axes': {'i': 70, 'j': 9, 'k': 5}, 'views': {'x': {'dtype': 'i32', 'shape': [70, 9]},"
                 " 'y': {'dtype': 'i32', 'shape': [9, 70]}, 'w': {'dtype': 'i32', 'shape': [9, 70]},"
                 " 'z': {'dtype': 'i32', 'shape': [5, 70, 9]}},"
                 " 'formula': ['y[j, i] = y[j, i] + x[i, j]', 'w[j, i] = y[j, i]', 'z[k, i, j] = x[i, j]']}",
                 0);
}

Test(staging, a_block_that_goes_on_to_another_sweep_waits_for_its_reduction) {
    check_staged("{'axes': {'i': 60}, 'views': {'a': {'dtype': 'f32', 'shape': [60]},"
                 " 'b': {'dtype': 'f32', 'shape': [60]}, 'x': {'dtype': 'f32', 'shape': [60]},"
                 " 'y': {'dtype': 'f32', 'shape': [60]}},"
                 " 'formula': ['b[i] = max_over(a[i], i)', 'y[i] = x[i]']}",
                 1);
}
