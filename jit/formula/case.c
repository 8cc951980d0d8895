#include "jit/formula/case.h"

#include <stdlib.h>
#include <string.h>

enum { FEWER_SLOTS = 8 };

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

SweepCase case_of(Search search, Expr *when) {
    SweepCase each = {.model = search.model, .when = when};
    each.ranked = rank(search, &each.count);
    each.chosen = each.ranked[0];
    return each;
}
