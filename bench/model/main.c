// bench_model TARGET: the cost models as a filter, for refit.py and the tests. It answers each line of JSON
// with one.
//
//   {"request": R, "plans": [TEXT...]}  ->  {"model": NAME, "share": S, "known": [BOOL...]}
// S is the share of a copy's speed that the model expects of R's own plan, or 0 if R moves nothing. The plans
// that it knows are remembered.
//
//   {"model": NAME, "weights": [NUMBER...]}  ->  {"times": [NUMBER...]}
// For each plan that this model has remembered: in cycles for "search", and in copies for "formula".
#include "bench/model/models.h"
#include "protocol/request/parse.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const CostModel *model;
    const void *found;
} Remembered;

typedef struct {
    Target target;
    Arena kept, scratch;
    Remembered *plans;
    int count;
    const json_t *question;
    json_t *answer;
} Filter;

static Request *read_request(Arena *arena, const json_t *question) {
    Request *request = ARENA_NEW(arena, Request, 1);
    Error error;
    if (!request_from_json(arena, json_object_get(question, "request"), request, &error))
        arena_fail(arena, error.code, error.path, "%s", error.message);
    return request;
}

static void weigh_request(Filter *filter) {
    const json_t *texts = json_object_get(filter->question, "plans");
    size_t count = json_array_size(texts);
    Arena *arena = &filter->scratch;
    for (size_t i = 0; i < count; i++)
        if (!json_is_string(json_array_get(texts, i)))
            arena_fail(arena, ERROR_INVALID_ARGUMENT, "plans", "each must be a string");
    Request *request = read_request(arena, filter->question);
    const CostModel *model = request_needs_sweeps(request) ? &SPREAD_MODEL : &ROUTE_MODEL;
    if (model->keeps_planning && count) {
        arena = &filter->kept;
        request = read_request(arena, filter->question);
    }
    const void **found = ARENA_NEW(arena, const void *, count);
    double share =
        model->plan(arena, request, &(JitOptions){.plan_for = filter->target}, texts, &filter->kept, found);
    for (size_t i = 0; i < count; i++)
        if (found[i])
            *ARENA_PUSH(&filter->kept, filter->plans, filter->count) = (Remembered){model, found[i]};
    json_t *known = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(known, json_boolean(found[i]));
    filter->answer = json_pack("{ss sf so}", "model", model->name, "share", share, "known", known);
}

static void weigh_remembered(Filter *filter) {
    const json_t *numbers = json_object_get(filter->question, "weights");
    const char *name = json_string_value(json_object_get(filter->question, "model"));
    const CostModel *model = name && strcmp(name, SPREAD_MODEL.name) == 0 ? &SPREAD_MODEL : &ROUTE_MODEL;
    if (!name || strcmp(name, model->name) != 0)
        arena_fail(&filter->kept, ERROR_INVALID_ARGUMENT, "model", "must be \"%s\" or \"%s\"",
                   ROUTE_MODEL.name, SPREAD_MODEL.name);
    if (json_array_size(numbers) != model->weight_count)
        arena_fail(&filter->kept, ERROR_INVALID_ARGUMENT, "weights", "this build's model has %zu",
                   model->weight_count);
    double *weights = ARENA_NEW(&filter->scratch, double, model->weight_count);
    for (size_t i = 0; i < model->weight_count; i++)
        weights[i] = json_number_value(json_array_get(numbers, i));
    json_t *times = json_array();
    for (int i = 0; i < filter->count; i++)
        if (filter->plans[i].model == model)
            json_array_append_new(times, json_real(model->time(weights, filter->plans[i].found)));
    filter->answer = json_pack("{so}", "times", times);
}

static void answer(void *context) {
    Filter *filter = context;
    if (json_object_get(filter->question, "weights"))
        weigh_remembered(filter);
    else
        weigh_request(filter);
}

// Either arena may fail.
static void answer_in_both_arenas(void *context) {
    Filter *filter = context;
    Error error;
    if (!arena_run(&filter->scratch, answer, filter, &error))
        arena_fail(&filter->kept, error.code, error.path, "%s", error.message);
}

static bool answer_line(Filter *filter, const char *line, Error *error) {
    json_t *question;
    if (!request_load_json(line, strlen(line), &question, error))
        return false;
    filter->question = question;
    bool ok = arena_run(&filter->kept, answer_in_both_arenas, filter, error);
    arena_free(&filter->scratch);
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
