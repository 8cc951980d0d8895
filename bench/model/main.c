// bench_model TARGET: the cost model as a filter, for refit.py and the tests. It answers each line of JSON
// with one:
//   {"request": R, "plans": [TEXT...]}  {"share": S, "known": [BOOL...]}. S is the share of a copy's speed
//   that the
//                                       model expects of R's own plan, or null if it has no say in that. The
//                                       plans that it knows are remembered.
//   {"weights": [NUMBER...]}            {"cycles": [NUMBER...]}, for each plan that was remembered.
#include "jit/passes.h"
#include "protocol/request/parse.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Target target;
    Arena kept, *scratch;
    Profile *profiles;
    int count;
    const json_t *question;
    json_t *answer;
} Filter;

static json_t *expected_share(const KernelPlan *plan) {
    double ideal = 0, cycles = 0;
    for (int i = 0; i < plan->count; i++) {
        ideal += plan->moves[i].aligned.cost.ideal;
        cycles += plan->moves[i].aligned.cost.cycles;
    }
    return plan->count ? json_real(ideal / cycles) : json_null();
}

static void keep_room(void *context) {
    Filter *filter = context;
    ARENA_PUSH(&filter->kept, filter->profiles, filter->count);
}

static bool remember(Filter *filter, const Choice *ranked, int count, const char *text) {
    Error error;
    for (const Choice *choice = ranked; text && choice < ranked + count; choice++)
        if (strcmp(plan_text(&choice->route->plan), text) == 0 &&
            arena_run(&filter->kept, keep_room, filter, &error)) {
            filter->profiles[filter->count - 1] =
                profile_of(&choice->route->plan, &choice->cost.geometry, &choice->cost.demand);
            return true;
        }
    return false;
}

static void weigh_request(void *context) {
    Filter *filter = context;
    Request request;
    Error error;
    if (!request_from_json(filter->scratch, json_object_get(filter->question, "request"), &request, &error))
        arena_fail(filter->scratch, error.code, error.path, "%s", error.message);
    KernelPlan plan = {0};
    if (!request_needs_sweeps(&request))
        plan = jit_plan(filter->scratch, &request, &(JitOptions){.plan_for = filter->target});
    const json_t *texts = json_object_get(filter->question, "plans");
    int count = 0;
    const Choice *ranked = plan.count == 1 && json_array_size(texts)
                               ? planner_rank(&plan.moves->goal, (int)json_array_size(texts), &count)
                               : NULL;
    json_t *known = json_array();
    for (size_t i = 0; i < json_array_size(texts); i++)
        json_array_append_new(known, json_boolean(remember(filter, ranked, count,
                                                           json_string_value(json_array_get(texts, i)))));
    filter->answer = json_pack("{so so}", "share", expected_share(&plan), "known", known);
}

static void weigh_remembered(void *context) {
    Filter *filter = context;
    const json_t *numbers = json_object_get(filter->question, "weights");
    double weights[WEIGHT_COUNT];
    if (json_array_size(numbers) != WEIGHT_COUNT)
        arena_fail(filter->scratch, ERROR_INVALID_ARGUMENT, "weights", "this build's model has %d",
                   WEIGHT_COUNT);
    for (size_t i = 0; i < WEIGHT_COUNT; i++)
        weights[i] = json_number_value(json_array_get(numbers, i));
    json_t *cycles = json_array();
    for (int i = 0; i < filter->count; i++)
        json_array_append_new(cycles, json_real(cost_of_profile(weights, &filter->profiles[i]).cycles));
    filter->answer = json_pack("{so}", "cycles", cycles);
}

static bool answer_line(Filter *filter, const char *line, Error *error) {
    json_t *question;
    if (!request_load_json(line, strlen(line), &question, error))
        return false;
    Arena scratch = {0};
    filter->scratch = &scratch;
    filter->question = question;
    bool ok = arena_run(&scratch, json_object_get(question, "weights") ? weigh_remembered : weigh_request,
                        filter, error);
    filter->scratch = NULL;
    arena_free(&scratch);
    json_decref(question);
    if (ok) {
        json_dumpf(filter->answer, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
        json_decref(filter->answer);
        putchar('\n');
        fflush(stdout);
    }
    return ok;
}

int main(int argc, char **argv) {
    Filter filter = {0};
    Error error;
    char *line = NULL;
    size_t room = 0;
    bool ok = argc == 2 ? target_parse(argv[1], &filter.target, &error)
                        : fail(&error, ERROR_INVALID_ARGUMENT, NULL, "usage: bench_model TARGET");
    while (ok && getline(&line, &room, stdin) > 0)
        ok = answer_line(&filter, line, &error);
    if (!ok)
        fprintf(stderr, "bench_model: %s%s%s\n", error.path, *error.path ? ": " : "", error.message);
    free(line);
    arena_free(&filter.kept);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
