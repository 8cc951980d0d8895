#include "tests/jit/runner.h"

#include "protocol/request/parse.h"
#include "tests/compiler/toolchain.h"
#include "tests/jit/launcher.h"
#include "tests/support/support.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Trial *trial;
    JitOptions options;
    JitKernel kernel;
} Step;

void trial_call(Trial *trial, void (*work)(void *context), void *context) {
    Error error;
    if (!arena_run(&trial->arena, work, context, &error))
        cr_assert_fail("%s: %s\n%s", error.path, error.message, json_dumps(trial->json, 0));
}

static void make_plan(void *context) {
    Step *step = context;
    step->trial->plan = jit_plan(&step->trial->arena, &step->trial->request, &step->options);
}

void trial_open(Trial *trial, json_t *request, json_t *values, const char *target, const char *plan) {
    *trial = (Trial){.json = json_incref(request), .values = values ? json_incref(values) : json_object()};
    Error error;
    cr_assert(request_from_json(&trial->arena, request, &trial->request, &error), "%s: %s", error.path,
              error.message);
    trial_call(trial, make_plan, &(Step){trial, .options = {toolchain_target(target), plan}});
}

json_t *trial_json(const char *text) {
    char *copy = strdup(text);
    cr_assert_not_null(copy);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_error_t error;
    json_t *json = json_loads(copy, 0, &error);
    free(copy);
    cr_assert_not_null(json, "%s in %s", error.text, text);
    return json;
}

void trial_open_text(Trial *trial, const char *request, const char *values, const char *target,
                     const char *plan) {
    json_t *json = trial_json(request), *values_json = values ? trial_json(values) : NULL;
    trial_open(trial, json, values_json, target, plan);
    json_decref(json);
    json_decref(values_json);
}

static void emit(void *context) {
    Step *step = context;
    jit_verify(&step->trial->plan); // the test may have replaced its routes
    step->kernel = emit_kernel(&step->trial->plan);
}

JitKernel trial_emit(Trial *trial) {
    Step step = {.trial = trial};
    trial_call(trial, emit, &step);
    return step.kernel;
}

int64_t trial_grid(const Trial *trial, const JitKernel *kernel) {
    int64_t *results = launcher_results(trial->request.program, trial->json, trial->values),
            grid = results[kernel->launch.grid];
    free(results);
    return grid;
}

static void report(const Trial *trial, bool misaligned, const char *fault) {
    const MovePlan *move = trial->plan.moves;
    const Route *route = trial->plan.count == 0            ? NULL
                         : misaligned && move->spare.route ? move->spare.route
                                                           : move->aligned.route;
    json_dumpf(trial->json, stderr, 0); // too long for Criterion's message
    cr_assert_fail("%s\n%s pointers, planned for %s: %s\nvalues: %s", fault,
                   misaligned ? "misaligned" : "aligned", trial->plan.chip->family,
                   route ? plan_schedule(&route->plan) : "nothing", json_dumps(trial->values, 0));
}

void trial_run(Trial *trial, uint64_t seed) {
    if (!trial->kernel.source)
        trial->kernel = trial_emit(trial);
    bool misaligned = false;
    const char *fault = launcher_check(&trial->kernel, trial->json, trial->values, seed, &misaligned);
    if (fault)
        report(trial, misaligned, fault);
}

bool trial_holds(const Trial *trial, Value condition) {
    int64_t *results = launcher_results(trial->request.program, trial->json, trial->values);
    bool holds = results[condition];
    free(results);
    return holds;
}

void trial_close(Trial *trial) {
    arena_free(&trial->arena);
    json_decref(trial->json);
    json_decref(trial->values);
}

int trial_scale(void) {
    return count_from("WEFT_TEST_SCALE", 1);
}

Goal trial_one_route(MovePlan *move) {
    Goal goal = move->goal;
    if (move->when)
        goal = (Goal){move->spare.route->goal.nest, goal.chip, .shared_bytes = goal.shared_bytes,
                      .batch_words = goal.batch_words};
    *move = (MovePlan){.goal = goal};
    return goal;
}
