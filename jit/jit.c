// The generator's entry points, and its passes in order. docs/architecture.md explains each.
#include "jit/jit.h"

#include "jit/clash/clash.h"
#include "jit/emit/explain.h"
#include "jit/emit/index_function.h"
#include "jit/emit/kernel.h"
#include "jit/nest/mirror.h"
#include "jit/nest/tables.h"
#include "jit/nest/terms.h"
#include "jit/passes.h"
#include "jit/schedule/verify.h"
#include "protocol/base/integers.h"

enum { MOST_PLANS = 256 };

void jit_verify(const KernelPlan *plan) {
    for (const MovePlan *move = plan->moves; move < plan->moves + plan->count; move++) {
        ARENA_ASSERT(plan->pool->arena, move->aligned.route->plan.threads == plan->threads);
        route_verify(move->aligned.route);
        ARENA_ASSERT(plan->pool->arena, move->spare.route || !route_needs_alignment(move->aligned.route));
        if (move->spare.route) {
            ARENA_ASSERT(plan->pool->arena, move->spare.route->plan.threads == plan->threads);
            route_verify(move->spare.route);
        }
    }
}

KernelPlan jit_plan(Arena *arena, Request *request, const JitOptions *options) {
    for (int i = 0; i < request->buffer_count; i++)
        if (request->buffers[i].dtype >= DTYPE_INT4)
            arena_fail(arena, ERROR_INVALID_REQUEST, NULL, "no kernel can be made for %s yet",
                       DTYPES[request->buffers[i].dtype].name);
    for (int i = 0; i < request->buffer_count; i++)
        if (request->buffers[i].is_record)
            arena_fail(arena, ERROR_INVALID_REQUEST, NULL, "no kernel can be made for a record yet");
    for (int i = 0; i < request->move_count; i++)
        if (request->moves[i].is_formula)
            arena_fail(arena, ERROR_INVALID_REQUEST, NULL, "no kernel can be made for a formula yet");

    ExprPool *pool = ARENA_NEW(arena, ExprPool, 1);
    expr_pool_init(pool, arena, request->program);

    // A transpose in place reads what it writes, and has a schedule that makes that safe.
    Nest *mirrored = mirror_nest(pool, request, !options_are_plain(options));
    if (mirrored) {
        Request writes = mirror_writes(request);
        clash_check(arena, &writes);
        return plan_kernel(pool, request, &mirrored, 1, options);
    }

    // Prove that no element is written twice.
    clash_check(arena, request);

    // Lower each move to a loop nest over index expressions.
    Nest *nests[MAX_MOVES];
    int count = 0;
    for (int i = 0; i < request->move_count; i++) {
        nests[count] = nest_build(pool, request, i, !options_are_plain(options));
        count += !nests[count]->is_empty;
    }

    // Rewrite the nests whose obvious order is slow.
    for (int i = 0; i < count && options_allow_rewrites(options); i++) {
        nest_follow_pages(nests[i]);
        nest_gather_terms(nests[i]);
    }

    // Choose a plan for each nest, and build its route.
    KernelPlan plan = plan_kernel(pool, request, nests, count, options);

    // Check the routes, so that a fault of ours is an error and never a wrong kernel.
    jit_verify(&plan);
    return plan;
}

// The arguments of an entry point, on their way through arena_run().
typedef struct {
    Arena *arena;
    Request *request;
    const JitOptions *options;
    JitKernel *kernel;
    const char **text, ***plans;
    int most, *count;
} Entry;

// Many moves over many variables may need more scalars than a launch can carry. The plain plan needs fewest.
static KernelPlan plan_that_fits(const Entry *entry, JitKernel *kernel) {
    KernelPlan plan = jit_plan(entry->arena, entry->request, entry->options);
    *kernel = emit_kernel(&plan);
    if (launch_argument_bytes(&kernel->launch) > MAX_ARGUMENT_BYTES && !entry->options->plan) {
        plan = jit_plan(entry->arena, entry->request, &(JitOptions){entry->options->plan_for, "plain"});
        *kernel = emit_kernel(&plan);
    }
    if (launch_argument_bytes(&kernel->launch) > MAX_ARGUMENT_BYTES)
        arena_fail(
            entry->arena, ERROR_INVALID_REQUEST, "moves",
            "the kernel needs %d bytes of arguments, past the limit of %d: use fewer moves or variables",
            launch_argument_bytes(&kernel->launch), MAX_ARGUMENT_BYTES);
    return plan;
}

static void generate(void *context) {
    Entry *entry = context;
    plan_that_fits(entry, entry->kernel);
}

bool jit_generate(Arena *arena, Request *request, const JitOptions *options, JitKernel *kernel,
                  Error *error) {
    return arena_run(arena, generate, &(Entry){arena, request, options, .kernel = kernel}, error);
}

static void list_plans(void *context) {
    Entry *entry = context;
    KernelPlan plan = plan_that_fits(entry, &(JitKernel){0});
    *entry->plans = plan_alternatives(&plan, (int)max64(1, min64(entry->most, MOST_PLANS)), entry->count);
}

bool jit_plans(Arena *arena, Request *request, const JitOptions *options, int most, const char ***plans,
               int *count, Error *error) {
    return arena_run(arena, list_plans,
                     &(Entry){arena, request, options, .plans = plans, .most = most, .count = count}, error);
}

static void explain(void *context) {
    Entry *entry = context;
    KernelPlan plan = plan_that_fits(entry, &(JitKernel){0});
    *entry->text = explain_plan(&plan);
}

bool jit_explain(Arena *arena, Request *request, const JitOptions *options, const char **text, Error *error) {
    return arena_run(arena, explain, &(Entry){arena, request, options, .text = text}, error);
}

static void write_index_functions(void *context) {
    Entry *entry = context;
    *entry->text = index_functions(entry->arena, entry->request);
}

bool jit_index_function(Arena *arena, Request *request, const char **source, Error *error) {
    return arena_run(arena, write_index_functions, &(Entry){arena, request, .text = source}, error);
}
