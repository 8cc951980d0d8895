#include "daemon/methods/upkeep.h"

#include "protocol/base/json_text.h"
#include "protocol/wire/release.h"

#include <string.h>

enum { PAGE_ENTRIES = 256, PAGE_BYTES = 256 << 10 };

static const char *const ORIGIN_NAMES[] = {"compiled", "imported", "remote", "base"};

// NULL if it cannot be read.
static json_t *load(const char *text) {
    json_t *json;
    Error error;
    json_text_load(text, strlen(text), ERROR_INTERNAL, &json, NULL, &error);
    return json;
}

static json_t *describe(Cache *cache, const Entry *entry, bool with_request) {
    const Record *record = &entry->record;
    EntryUse use = cache_use(cache, &entry->key);
    char key[KEY_TEXT_SIZE];
    key_to_text(&entry->key, key);
    json_t *facts = load(record->facts);
    json_t *item =
        json_pack("{s:s, s:s, s:s, s:O?, s:O?, s:s, s:s, s:b, s:s, s:I, s:I}", "key", key, "name",
                  record->name, "target", record->target, "plan", json_object_get(facts, "plan"), "compiler",
                  json_object_get(json_object_get(facts, "compiler"), "name"), "release", record->release,
                  "generator", record->generator, "current", strcmp(record->generator, JIT_GENERATOR) == 0,
                  "origin", ORIGIN_NAMES[use.origin <= ORIGIN_BASE ? use.origin : ORIGIN_IMPORTED], "bytes",
                  (json_int_t)use.code_size, "last_used", (json_int_t)(use.time / 1000000));
    json_decref(facts);
    if (with_request)
        json_object_set_new(item, "request", load(record->request));
    return item;
}

static json_t *list_page(Call *call, Error *error) {
    Cache *cache = call->daemon->cache;
    const char *after = call_text(call, "after");
    CacheCursor cursor = {.table = TABLE_RECORD, .started = after};
    if (after && !key_from_text(after, &cursor.key)) {
        fail(error, ERROR_INVALID_ARGUMENT, "after", "must be the `next` of the page before");
        return NULL;
    }
    if (!after)
        cache_flush(cache); // for the times of use
    json_t *entries = json_array(), *page = json_pack("{s:o}", "entries", entries);
    Error unread;
    if (!after && !cache_is_readable(cache, &unread))
        json_object_set_new(page, "unread", wire_string(unread.message));
    for (size_t bytes = 0; json_array_size(entries) < PAGE_ENTRIES && bytes < PAGE_BYTES;) {
        Entry entry;
        if (!cache_next(cache, &cursor))
            return page;
        if (cache_get_record(cache, &cursor.key, &entry)) {
            json_array_append_new(entries, describe(cache, &entry, call_flag(call, "requests")));
            bytes += strlen(entry.record.request);
        }
        entry_free(&entry);
    }
    char next[KEY_TEXT_SIZE];
    key_to_text(&cursor.key, next);
    json_object_set_new(page, "next", json_string(next));
    return page;
}

void upkeep_list(Call *call) {
    call_answer_on(call_text(call, "after") ? &call->daemon->reader : &call->daemon->writer, call, list_page);
}

static json_t *verify(Call *call, Error *error) {
    AuditCounts counts;
    if (!cache_verify(call->daemon->cache, &counts, error))
        return NULL;
    return json_pack("{s:I, s:I}", "checked", (json_int_t)counts.checked, "damaged",
                     (json_int_t)counts.damaged);
}

void upkeep_verify(Call *call) {
    call_answer_on(&call->daemon->writer, call, verify);
}

static json_t *prune(Call *call, Error *error) {
    Pruning pruning = {.older_than = call_integer(call, "older_than", -1),
                       .max_bytes = call_integer(call, "max_bytes", -1),
                       .tunings = call_flag(call, "tuned_plans")};
    if (pruning.older_than < 0 && pruning.max_bytes < 0 && !pruning.tunings)
        pruning.unless_generator = JIT_GENERATOR;
    size_t removed;
    if (!cache_prune(call->daemon->cache, &pruning, &removed, error))
        return NULL;
    StoreStats left = cache_stats(call->daemon->cache).stores;
    return json_pack("{s:I, s:I, s:I}", "removed", (json_int_t)removed, "entries", (json_int_t)left.entries,
                     "bytes", (json_int_t)left.bytes);
}

void upkeep_prune(Call *call) {
    call_answer_on(&call->daemon->writer, call, prune);
}
