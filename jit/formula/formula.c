#include "jit/formula/formula.h"

#include "jit/formula/braids.h"
#include "jit/search/planner.h"
#include "protocol/base/integers.h"

#include <stdlib.h>
#include <string.h>

// Spreads that may be weighed for a request, and the least for one sweep however many it has.
enum { EFFORT = 2500, LEAST_EFFORT = 100, SPARE_EFFORT = 100, SPARE_SLOTS = 2, FEWER_SLOTS = 8 };

static const char SEPARATOR[] = "; ", NOTHING[] = "direct nothing", PLAIN[] = "direct plain";

bool request_needs_sweeps(const Request *request) {
    bool needs = false;
    for (int i = 0; i < request->move_count; i++)
        needs |= request->moves[i].is_formula;
    for (int i = 0; i < request->buffer_count; i++)
        needs |= buffer_is_bytes(&request->buffers[i]) || request->buffers[i].dtype == DTYPE_F8E8M0;
    return needs;
}

static int compare_candidates(const void *x, const void *y) {
    const Candidate *a = x, *b = y;
    if (a->verdict.score != b->verdict.score)
        return a->verdict.score < b->verdict.score ? -1 : 1;
    if (a->spread.braid != b->spread.braid)
        return a->spread.braid < b->spread.braid ? -1 : 1;
    if (a->spread.staged != b->spread.staged)
        return a->spread.staged < b->spread.staged ? -1 : 1;
    return memcmp(a->spread.digits, b->spread.digits, sizeof a->spread.digits);
}

static Candidate *rank(Search search, int *count) {
    Candidate *candidates = climb(&search, count);
    if (*count == 0 && search.most_slots < MOST_SLOTS) { // work in place may need the whole tile at once
        search.most_slots = MOST_SLOTS;
        candidates = climb(&search, count);
    }
    // The search may have begun where tiles, or the scratch of reductions, overfill shared memory.
    search.never_stages = true;
    for (; *count == 0 && search.most_slots > 0; search.most_slots /= FEWER_SLOTS)
        candidates = climb(&search, count);
    if (*count == 0)
        arena_fail(
            search.braids->sweep->pool->arena, ERROR_INVALID_REQUEST, "formula",
            "clash: one pass cannot both finish its reductions over different axes and overwrite what they "
            "read: store to another buffer");
    qsort(candidates, (size_t)*count, sizeof *candidates, compare_candidates);
    return candidates;
}

// A text is never parsed, only matched, so whatever it names is a plan that the planner could have made.
static Candidate find_by_text(const SweepPlan *plan, const char **wanted) {
    const char *end = strstr(*wanted, SEPARATOR);
    size_t size = end ? (size_t)(end - *wanted) : strlen(*wanted);
    for (int i = 0; i < plan->count; i++) {
        const char *own = spread_text(&plan->ranked[i].spread);
        if (strlen(own) == size && memcmp(own, *wanted, size) == 0) {
            *wanted += end ? size + strlen(SEPARATOR) : size;
            return plan->ranked[i];
        }
    }
    refuse_plan(plan->sweep->pool->arena);
}

// `wanted` is what is left of the caller's plan text, or NULL.
static void plan_sweep(const FormulaPlan *kernel, SweepPlan *plan, bool is_plain, const char **wanted) {
    Probe *probe = probe_new(plan->sweep);
    plan->model = model_new(probe, kernel->chip);
    Search search = {.model = plan->model,
                     .threads = kernel->count > 1 || is_plain ? DEFAULT_THREADS : 0,
                     .most_slots = is_plain ? 1 : MOST_SLOTS,
                     .any_pointer = is_plain,
                     .effort = is_plain ? SPARE_EFFORT : (int)max64(EFFORT / kernel->count, LEAST_EFFORT)};
    search.braids = braids_of(plan->model, probe, &search.braid_count);
    plan->ranked = rank(search, &plan->count);
    plan->spare = plan->aligned = *wanted ? find_by_text(plan, wanted) : plan->ranked[0];
    if (is_plain)
        return;
    search.threads = spread_threads(&plan->aligned.spread);
    search.most_slots = SPARE_SLOTS;
    search.any_pointer = true;
    search.effort = SPARE_EFFORT;
    int count;
    plan->spare = rank(search, &count)[0];
}

// The k-th best of each sweep, or with k below 0 the chosen ones.
static const char *text_of(const FormulaPlan *plan, int k) {
    Text text = {.arena = plan->pool->arena};
    for (int index = 0; index < plan->count; index++) {
        const SweepPlan *sweep = &plan->sweeps[index];
        const Candidate *candidate = k < 0 ? &sweep->aligned : &sweep->ranked[min64(k, sweep->count - 1)];
        text_printf(&text, "%s%s", text.size ? SEPARATOR : "", spread_text(&candidate->spread));
    }
    return text.size ? text.data : NOTHING;
}

FormulaPlan plan_formulas(ExprPool *pool, Request *request, const JitOptions *options) {
    FormulaPlan plan = {request, pool, chip_for(&options->plan_for), DEFAULT_THREADS, 0, NULL, NULL};
    for (int i = 0; i < request->move_count; i++) {
        int count;
        const Sweep *sweeps = sweeps_of(pool, request, request->moves[i].graph, &count);
        for (int k = 0; k < count; k++)
            *ARENA_PUSH(pool->arena, plan.sweeps, plan.count) = (SweepPlan){.sweep = &sweeps[k], .move = i};
    }
    if (plan.count == 0) // loops run from its start to its end, which NULL does not have
        plan.sweeps = ARENA_NEW(pool->arena, SweepPlan, 1);
    bool is_plain = options_are_plain(options);
    const char *wanted = is_plain ? NULL : options->plan;
    for (int i = 0; i < plan.count; i++) {
        plan_sweep(&plan, &plan.sweeps[i], is_plain, &wanted);
        plan.threads = spread_threads(&plan.sweeps[i].aligned.spread);
    }
    plan.text = is_plain ? PLAIN : text_of(&plan, -1);
    if (options->plan && !is_plain && strcmp(options->plan, plan.text) != 0)
        refuse_plan(pool->arena);
    return plan;
}

const char **formula_alternatives(const FormulaPlan *plan, int most, int *count) {
    const char **texts = ARENA_NEW(plan->pool->arena, const char *, most + 1);
    int longest = 0;
    for (int i = 0; i < plan->count && plan->text != PLAIN; i++)
        longest = (int)max64(longest, plan->sweeps[i].count);
    texts[0] = plan->text;
    *count = 1;
    for (int k = 0; k < longest && *count < most; k++) {
        texts[*count] = text_of(plan, k);
        *count += strcmp(texts[*count], plan->text) != 0;
    }
    return texts;
}
