// Any bytes as a request for the generator. A valid one must get a kernel, or be refused for a reason that is
// the request's: an internal error, or running out of a generous arena, is a finding.
#include "jit/jit.h"
#include "protocol/request/parse.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

enum { ARENA_LIMIT = 512 << 20, PLANS = 6 };

typedef struct {
    const uint8_t *data;
    size_t size;
    Arena arena;
    Request request;
    Error error;
} Input;

// Each call of the generator wants a freshly parsed request.
static Request *fresh(Input *input) {
    bool ok = request_from_text(&input->arena, (const char *)input->data, input->size, &input->request,
                                &input->error);
    return ok ? &input->request : NULL;
}

static bool generate(Input *input, const JitOptions *options) {
    JitKernel kernel;
    const char *text;
    if (!jit_generate(&input->arena, fresh(input), options, &kernel, &input->error) ||
        !launch_to_json(&input->arena, &kernel.launch, &text, &input->error)) {
        INSIST(input->error.code == ERROR_INVALID_REQUEST, input->error.message);
        return false;
    }
    json_t *json = json_loads(text, 0, NULL);
    Launch launch;
    INSIST(launch_from_json(&input->arena, json, &launch, &input->error), input->error.message);
    INSIST(strstr(kernel.source, launch.entry), kernel.source);
    json_decref(json);
    return true;
}

static void try_the_rest(Input *input, JitOptions options) {
    const char *text, **plans;
    int count;
    Arena *arena = &input->arena;
    Error *error = &input->error;
    switch (input->size % 4) {
    case 0: INSIST(jit_explain(arena, fresh(input), &options, &text, error), error->message); return;
    case 1: INSIST(jit_index_function(arena, fresh(input), &text, error), error->message); return;
    case 2: options.plan = "plain"; break;
    default:
        INSIST(jit_plans(arena, fresh(input), &options, PLANS, &plans, &count, error), error->message);
        options.plan = plans[count - 1];
    }
    generate(input, &options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const TARGETS[] = {"sm_90", "gfx942", "gfx1100"};
    Input input = {data, size, .arena.limit = ARENA_LIMIT};
    JitOptions options = {0};
    INSIST(target_parse(TARGETS[size % 3], &options.plan_for, &input.error), input.error.message);
    if (fresh(&input) && generate(&input, &options))
        try_the_rest(&input, options);
    arena_free(&input.arena);
    return 0;
}
