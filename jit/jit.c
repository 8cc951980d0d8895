// The generator's entry points. The passes, in order:
//   clash.c    proves that no element is written twice
//   lower.c    turns each view into an offset and a condition
//   nest.c     splits, sorts and fuses each move's axes
//   planner.c  lists plans (candidates.c), builds the likeliest (route.c) and weighs them (cost.c)
//   emit.c     prints the kernel and completes the launch description
#include "jit/jit.h"

#include "jit/emit/explain.h"
#include "jit/emit/kernel.h"
#include "protocol/base/integers.h"

enum { MOST_PLANS = 256 };

typedef struct {
    Arena *arena;
    Request *request;
    const JitOptions *options;
    JitKernel *kernel;
    const char **text, ***plans;
    int most, *count;
} Call;

// Many moves over many variables may need more scalars than a launch can carry. The plain plan needs fewest.
static KernelPlan plan_that_fits(const Call *call, JitKernel *kernel) {
    for (int i = 0; i < call->request->buffer_count; i++)
        if (call->request->buffers[i].dtype >= DTYPE_INT4)
            arena_fail(call->arena, ERROR_INVALID_REQUEST, NULL, "no kernel can be made for %s yet",
                       DTYPES[call->request->buffers[i].dtype].name);
    KernelPlan plan = plan_request(call->arena, call->request, call->options);
    *kernel = emit_kernel(&plan);
    if (launch_argument_bytes(&kernel->launch) > MAX_ARGUMENT_BYTES && !call->options->plan) {
        plan = plan_request(call->arena, call->request, &(JitOptions){call->options->plan_for, "plain"});
        *kernel = emit_kernel(&plan);
    }
    if (launch_argument_bytes(&kernel->launch) > MAX_ARGUMENT_BYTES)
        arena_fail(
            call->arena, ERROR_INVALID_REQUEST, "moves",
            "the kernel needs %d bytes of arguments, past the limit of %d: use fewer moves or variables",
            launch_argument_bytes(&kernel->launch), MAX_ARGUMENT_BYTES);
    return plan;
}

static void generate(void *context) {
    Call *call = context;
    plan_that_fits(call, call->kernel);
}

bool jit_generate(Arena *arena, Request *request, const JitOptions *options, JitKernel *kernel,
                  Error *error) {
    return arena_run(arena, generate, &(Call){arena, request, options, .kernel = kernel}, error);
}

static void list_plans(void *context) {
    Call *call = context;
    KernelPlan plan = plan_that_fits(call, &(JitKernel){0});
    *call->plans = plan_alternatives(&plan, (int)max64(1, min64(call->most, MOST_PLANS)), call->count);
}

bool jit_plans(Arena *arena, Request *request, const JitOptions *options, int most, const char ***plans,
               int *count, Error *error) {
    return arena_run(arena, list_plans,
                     &(Call){arena, request, options, .plans = plans, .most = most, .count = count}, error);
}

static void explain(void *context) {
    Call *call = context;
    KernelPlan plan = plan_that_fits(call, &(JitKernel){0});
    *call->text = explain_plan(&plan);
}

bool jit_explain(Arena *arena, Request *request, const JitOptions *options, const char **text, Error *error) {
    return arena_run(arena, explain, &(Call){arena, request, options, .text = text}, error);
}

static void write_index_functions(void *context) {
    Call *call = context;
    *call->text = index_functions(call->arena, call->request);
}

bool jit_index_function(Arena *arena, Request *request, const char **source, Error *error) {
    return arena_run(arena, write_index_functions, &(Call){arena, request, .text = source}, error);
}
