#include "daemon/methods/tuned.h"

#include "jit/jit.h"

#include <string.h>

static bool try_tuning(Call *call, const Key *key) {
    Bytes item = {0};
    Tuning tuning;
    bool usable = cache_get(call->daemon->cache, TABLE_TUNING, key, &item) && tuning_decode(&item, &tuning) &&
                  *tuning.plan && strcmp(tuning.refused_by, JIT_GENERATOR) != 0 &&
                  strcmp(tuning.target, call->wish.target.id) == 0;
    if (usable) {
        free(call->progress.tuned_plan);
        call->progress.tuned_plan = must(strdup(tuning.plan));
        call->progress.tuning = *key;
    }
    bytes_free(&item);
    return usable;
}

const char *tuned_choose(Call *call) {
    const Wish *wish = &call->wish;
    if (!call->progress.plan_chosen && *wish->device && !*wish->plan && !*wish->plan_for) {
        Key key =
            tuning_key(&call->request_key, &(Tuning){.target = wish->target.id, .device = wish->device});
        try_tuning(call, &key);
    }
    call->progress.plan_chosen = true;
    return call->progress.tuned_plan ? call->progress.tuned_plan : wish->plan;
}

bool tuned_next(Call *call) {
    Key *last = &call->progress.tuning;
    bool started = key_same_half(last, &call->request_key);
    Cursor cursor = {.table = TABLE_TUNING,
                     .key = started ? *last : call->request_key,
                     .started = started,
                     .within_half = true};
    while (cache_next(call->daemon->cache, &cursor))
        if (try_tuning(call, &cursor.key))
            return true;
    return false;
}

typedef struct {
    Cache *cache;
    Key key;
    char *plan;
} Refusal;

// The plan stays, for any other generator that accepts it. A newer plan is not touched.
static void record_refusal(void *context) {
    Refusal *refusal = context;
    Bytes item = {0};
    Tuning tuning;
    Error error;
    if (cache_get(refusal->cache, TABLE_TUNING, &refusal->key, &item) && tuning_decode(&item, &tuning) &&
        strcmp(tuning.plan, refusal->plan) == 0) {
        tuning.refused_by = JIT_GENERATOR;
        cache_put_tuning(refusal->cache, &tuning, &error);
    }
    bytes_free(&item);
    free(refusal->plan);
    free(refusal);
}

bool tuned_give_up(Call *call, const Error *why) {
    char *plan = call->progress.tuned_plan;
    if (!plan)
        return false;
    call->progress.tuned_plan = NULL;
    call->progress.asked_remote = false;
    if (why && why->code == ERROR_INVALID_ARGUMENT) {
        log_at(LOG_INFO, "a tuned plan no longer fits, so the default is served; tune again: %s",
               why->message);
        Refusal *refusal = NEW(Refusal);
        *refusal = (Refusal){call->daemon->cache, call->progress.tuning, plan};
        serial_add(&call->daemon->writer, record_refusal, NULL, refusal);
    } else {
        free(plan);
    }
    return true;
}
