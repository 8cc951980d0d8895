#include "tests/protocol/helpers.h"

#include "jit/clash/clash.h"
#include "protocol/program/run.h"
#include "protocol/request/parse.h"

#include <stdlib.h>
#include <string.h>

json_t *load(const char *text) {
    char *copy = strdup(text);
    cr_assert_not_null(copy);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    json_error_t error;
    json_t *json = json_loads(copy, JSON_DECODE_ANY, &error);
    free(copy);
    cr_assert_not_null(json, "%s in %s", error.text, text);
    return json;
}

const char *show(const json_t *json) {
    static char text[1 << 14];
    size_t size = json_dumpb(json, text, sizeof text - 1, JSON_COMPACT | JSON_ENCODE_ANY);
    text[size < sizeof text ? size : sizeof text - 1] = '\0';
    return text;
}

static void check_clashes(void *context) {
    Checked *checked = context;
    clash_check(&checked->arena, &checked->request);
}

bool compile_request(Checked *checked, const json_t *json) {
    *checked = (Checked){0};
    return request_from_json(&checked->arena, json, &checked->request, &checked->error) &&
           arena_run(&checked->arena, check_clashes, checked, &checked->error);
}

static void allocate_results(void *context) {
    Checked *checked = context;
    checked->results = ARENA_NEW(&checked->arena, int64_t, checked->request.program->instr_count);
}

bool launch_request(Checked *checked, const json_t *values) {
    NamedValue named[MAX_VARIABLES];
    int count = 0;
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)values, name, value) {
        named[count++] =
            (NamedValue){name, json_is_real(value), json_integer_value(value), json_real_value(value)};
    }
    int64_t numbers[MAX_VARIABLES];
    const Program *program = checked->request.program;
    return (checked->results || arena_run(&checked->arena, allocate_results, checked, &checked->error)) &&
           program_name_values(program, named, count, numbers, &checked->error) &&
           program_run(program, numbers, checked->results, &checked->error);
}

const char *verdict_of(const json_t *request, const json_t *values) {
    static char verdict[sizeof(Error) + 32];
    Checked checked;
    const char *when = !compile_request(&checked, request) ? "refused"
                       : !launch_request(&checked, values) ? "at launch"
                                                           : NULL;
    arena_free(&checked.arena);
    if (!when)
        return "ok";
    snprintf(verdict, sizeof verdict, "%s %s: %s",
             checked.error.code == ERROR_INVALID_REQUEST ? when : "failed", checked.error.path,
             checked.error.message);
    return verdict;
}

void expect_verdict(const char *request, const char *values, const char *wanted) {
    json_t *json = load(request), *given = values ? load(values) : NULL;
    const char *verdict = verdict_of(json, given);
    cr_expect(strncmp(verdict, wanted, strlen(wanted)) == 0, "%.600s %s\n    got: %s\n wanted: %s", request,
              values ? values : "", verdict, wanted);
    json_decref(json);
    json_decref(given);
}
