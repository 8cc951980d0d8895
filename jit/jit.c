// The generator's entry points, and its passes in order. docs/architecture.md explains each.
#include "jit/jit.h"

#include "jit/clash/clash.h"
#include "jit/emit/explain.h"
#include "jit/emit/formula/sweeps.h"
#include "jit/emit/index_function.h"
#include "jit/emit/kernel.h"
#include "jit/nest/mirror.h"
#include "jit/nest/tables.h"
#include "jit/nest/terms.h"
#include "jit/passes.h"
#include "jit/schedule/verify.h"
#include "jit/search/together.h"
#include "protocol/base/integers.h"

enum { MOST_PLANS = 256 };

void jit_verify(const KernelPlan *plan) {
    for (int i = 0; i < plan->shuffle_count; i++) {
        ARENA_ASSERT(plan->pool->arena, plan->shuffles[i].threads == plan->threads);
        shuffle_verify(&plan->shuffles[i]);
    }
    for (const MovePlan *move = plan->moves; move < plan->moves + plan->count; move++) {
        ARENA_ASSERT(plan->pool->arena, move->aligned.route->plan.threads == plan->threads);
        route_verify(move->aligned.route);
        ARENA_ASSERT(plan->pool->arena, move->spare.route || !route_needs_alignment(move->aligned.route));
        for (const Variant *each = move->variants; each < move->variants + VARIANT_COUNT; each++)
            if (each->route) {
                ARENA_ASSERT(plan->pool->arena, each->route->plan.threads == plan->threads);
                route_verify(each->route);
            }
        ARENA_ASSERT(plan->pool->arena, move->spare.route || !move->is_large);
        if (move->spare.route) {
            ARENA_ASSERT(plan->pool->arena, move->spare.route->plan.threads == plan->threads);
            route_verify(move->spare.route);
        }
    }
}

KernelPlan jit_plan(Arena *arena, Request *request, const JitOptions *options) {
    ExprPool *pool = ARENA_NEW(arena, ExprPool, 1);
    expr_pool_init(pool, arena, request->program);

    // A transpose in place reads what it writes, and has a schedule that makes that safe.
    Nest *mirrored = mirror_nest(pool, request, !options_are_plain(options));
    if (mirrored) {
        Request writes = mirror_writes(request);
        clash_check(arena, &writes);
        KernelPlan plan = plan_kernel(pool, request, &mirrored, 1, options);
        jit_verify(&plan);
        return plan;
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
    bool rewrites = options_allow_rewrites(options);
    for (int i = 0; i < count && rewrites; i++) {
        nest_follow_pages(nests[i]);
        nest_gather_terms(nests[i]);
    }

    // Join the nests that share rows or can share code, choose a plan for each, and build its route.
    KernelPlan plan = rewrites ? plan_together(pool, request, nests, count, options)
                               : plan_kernel(pool, request, nests, count, options);

    // Check the routes, so that a fault of ours is an error and never a wrong kernel.
    jit_verify(&plan);
    return plan;
}

// Formulas, and whatever else routes cannot do: sort the stores into sweeps, and search for each one's
// spread.
FormulaPlan jit_plan_sweeps(Arena *arena, Request *request, const JitOptions *options) {
    ExprPool *pool = ARENA_NEW(arena, ExprPool, 1);
    expr_pool_init(pool, arena, request->program);
    clash_check(arena, request);
    return plan_formulas(pool, request, options);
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

// A request is planned in one of two ways.
typedef struct {
    bool has_sweeps;
    KernelPlan routes;
    FormulaPlan sweeps;
} Planned;

static Planned plan_and_emit(const Entry *entry, const JitOptions *options, JitKernel *kernel) {
    Planned plan = {.has_sweeps = request_needs_sweeps(entry->request)};
    if (plan.has_sweeps) {
        plan.sweeps = jit_plan_sweeps(entry->arena, entry->request, options);
        *kernel = emit_sweeps(&plan.sweeps);
    } else {
        plan.routes = jit_plan(entry->arena, entry->request, options);
        *kernel = emit_kernel(&plan.routes);
    }
    return plan;
}

// Many moves over many variables may need more scalars or steps than a launch can carry. The plain plan needs
// fewest.
static Planned plan_or_plain(const Entry *entry, JitKernel *kernel) {
    Planned plan = plan_and_emit(entry, entry->options, kernel);
    if (!entry->options->plan && !launch_fits(entry->arena, &kernel->launch))
        plan = plan_and_emit(entry, &(JitOptions){entry->options->plan_for, "plain"}, kernel);
    return plan;
}

// If even that is too much, the guards against clashes are made coarser.
static Planned plan_that_fits(const Entry *entry, JitKernel *kernel) {
    Request *request = entry->request;
    int own_guards = request->program->guard_count;
    Planned plan = plan_or_plain(entry, kernel);
    if (request->program->guard_count > own_guards && !launch_fits(entry->arena, &kernel->launch)) {
        program_drop_guards(request->program, own_guards);
        request->guards_rows = true;
        plan = plan_or_plain(entry, kernel);
    }
    launch_require_fit(entry->arena, &kernel->launch);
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
    Planned plan = plan_that_fits(entry, &(JitKernel){0});
    int most = (int)max64(1, min64(entry->most, MOST_PLANS));
    *entry->plans = plan.has_sweeps ? formula_alternatives(&plan.sweeps, most, entry->count)
                                    : plan_together_alternatives(&plan.routes, most, entry->count);
}

bool jit_plans(Arena *arena, Request *request, const JitOptions *options, int most, const char ***plans,
               int *count, Error *error) {
    return arena_run(arena, list_plans,
                     &(Entry){arena, request, options, .plans = plans, .most = most, .count = count}, error);
}

static void explain(void *context) {
    Entry *entry = context;
    Planned plan = plan_that_fits(entry, &(JitKernel){0});
    *entry->text = plan.has_sweeps ? explain_sweeps(&plan.sweeps) : explain_plan(&plan.routes);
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
