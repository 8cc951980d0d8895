#include "daemon/methods/lookup.h"

#include "daemon/methods/tuned.h"
#include "protocol/base/spelling.h"
#include "protocol/wire/release.h"

#include <string.h>

// Why a record of the same request will not do, from the farthest miss to the nearest.
typedef enum { OTHER_PLAN, OTHER_TARGET, OTHER_COMPILER, TOO_NEW, OTHER_GENERATOR, FITS } Fit;

Record lookup_wanted(Call *call) {
    const Toolchain *compiler = call->toolchain;
    return (Record){.target = call->wish.target.id,
                    .generator = JIT_GENERATOR,
                    .plan_asked = tuned_choose(call),
                    .plan_for = call->wish.plan_for,
                    .compiler = compiler->present ? compiler->info.identity : ""};
}

// One that failed to open for a passing reason may be there next time, so it does not count as none.
static bool has_no_compiler(const Call *call) {
    const Toolchain *compiler = call->toolchain;
    return !compiler->present && compiler->why_not.code == ERROR_NO_COMPILER;
}

static Fit fit_of(const Call *call, const Record *wanted, const Entry *entry) {
    const Record *record = &entry->record;
    if (call_wants_exact_target(call) ? strcmp(record->target, wanted->target) != 0
                                      : !target_serves(record->target, wanted->target))
        return OTHER_TARGET;
    if (strcmp(record->plan_asked, wanted->plan_asked) != 0 ||
        strcmp(record->plan_for, wanted->plan_for) != 0)
        return OTHER_PLAN;
    if (!record_loads_on(record, call->wish.runtime))
        return TOO_NEW;
    if (strcmp(record->generator, wanted->generator) != 0)
        return OTHER_GENERATOR;
    if (has_no_compiler(call) || strcmp(record->compiler, wanted->compiler) == 0)
        return FITS;
    Origin origin = cache_use(call->daemon->cache, &entry->key).origin;
    return origin == ORIGIN_IMPORTED || origin == ORIGIN_BASE ? FITS : OTHER_COMPILER;
}

static bool next_record(const Call *call, CacheCursor *cursor, Entry *entry) {
    while (cache_next(call->daemon->cache, cursor))
        if (cache_get_record(call->daemon->cache, &cursor->key, entry))
            return true;
    return false;
}

static CacheCursor records_of(const Call *call) {
    return (CacheCursor){.table = TABLE_RECORD, .key = call->request_key, .within_half = true};
}

// The one whose target is closest.
static bool scan_for(const Call *call, const Record *wanted, Fit fit, Entry *best) {
    Entry entry;
    *best = (Entry){0};
    for (CacheCursor cursor = records_of(call); next_record(call, &cursor, &entry);) {
        bool is_closer = !best->code.size || strlen(entry.record.target) > strlen(best->record.target);
        if (is_closer && fit_of(call, wanted, &entry) == fit && cache_get_code(call->daemon->cache, &entry)) {
            entry_free(best);
            *best = entry;
        } else {
            entry_free(&entry);
        }
        if (best->code.size && strcmp(best->record.target, wanted->target) == 0)
            break;
    }
    return best->code.size;
}

static bool look_once(Call *call, const Record *wanted, Entry *entry) {
    Daemon *daemon = call->daemon;
    Key key = record_key(&call->request_key, wanted);
    if (*wanted->compiler && cache_get_record(daemon->cache, &key, entry)) {
        if (record_loads_on(&entry->record, call->wish.runtime) && cache_get_code(daemon->cache, entry))
            return true;
        entry_free(entry);
    }
    return scan_for(call, wanted, FITS, entry) || (daemon->options.any_generator && has_no_compiler(call) &&
                                                   scan_for(call, wanted, OTHER_GENERATOR, entry));
}

bool lookup_entry(Call *call, const Record *wanted, Entry *entry) {
    if (look_once(call, wanted, entry))
        return true;
    cache_refresh(call->daemon->cache);
    return look_once(call, wanted, entry);
}

static void describe_near_miss(const Call *call, const Record *record, Fit fit, char *text, size_t size) {
    int runtime = (int)strtol(record->oldest_runtime, NULL, 10);
    if (fit == OTHER_PLAN)
        snprintf(text, size, "with another plan");
    else if (fit == OTHER_COMPILER)
        snprintf(text, size, "from another compiler");
    else if (fit == TOO_NEW)
        snprintf(text, size, "for runtime %d.%d and later, and the client's is %d.%d", runtime / 1000,
                 runtime % 1000, call->wish.runtime / 1000, call->wish.runtime % 1000);
    else if (fit == OTHER_GENERATOR)
        snprintf(text, size,
                 "from weft %.20s (generator %.20s), and this is weft %s (generator %s): warm it again%s",
                 record->release, record->generator, WEFT_RELEASE, JIT_GENERATOR,
                 has_no_compiler(call) ? ", or start weftd with --any-generator" : "");
    else
        snprintf(text, size, "with its code damaged");
}

static void list_target(Bytes *list, const char *target) {
    char item[96];
    snprintf(item, sizeof item, " %s,", target);
    if (list->size < 200 && (!list->data || !strstr(list->data, item)))
        bytes_append_text(list, item);
}

void lookup_explain_miss(const Call *call, const Record *wanted, char *text, size_t size) {
    char near[256] = "", label[sizeof(Phrase) + 4] = "", key[KEY_TEXT_SIZE];
    Bytes targets = {0};
    Fit nearest = OTHER_PLAN;
    Entry entry;
    for (CacheCursor cursor = records_of(call); next_record(call, &cursor, &entry); entry_free(&entry)) {
        Fit fit = fit_of(call, wanted, &entry);
        if (fit == OTHER_TARGET)
            list_target(&targets, entry.record.target);
        else if (fit >= nearest)
            describe_near_miss(call, &entry.record, nearest = fit, near, sizeof near);
    }
    if (!*near && targets.size)
        snprintf(near, sizeof near, "for%.*s", (int)targets.size - 1, targets.data);
    bytes_free(&targets);
    if (call->name && *call->name)
        snprintf(label, sizeof label, "\"%s\" ", spelling_show(call->name).text);
    key_to_text(&call->request_key, key);
    snprintf(text, size, "the request %s(%.12s) is not cached for %s%s%s%s", label, key, wanted->target,
             *near ? " (the cache has it only " : "", near, *near ? ")" : "");
}
