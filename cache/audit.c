#include "cache/audit.h"

#include <string.h>
#include <time.h>

// Another daemon may have removed an item since it was listed, which is no damage.
static bool is_gone(Txn *txn, CacheTable table, const Key *key) {
    Key next = *key;
    return !txn_seek(txn, table, &next) || key_compare(&next, key) != 0;
}

static bool is_damaged_entry(Txn *txn, CacheTable table, const Key *key, const void *context) {
    (void)context;
    Entry entry;
    bool whole = entries_get_record(txn, key, &entry) &&
                 txn_get(txn, TABLE_CODE, &entry.code_key, &entry.code) == ITEM_WHOLE &&
                 entry_is_consistent(&entry) && entries_item_state(txn, TABLE_USE, key) == ITEM_WHOLE;
    Key link = entries_link_key(&entry.code_key, key);
    whole = whole && entries_item_state(txn, TABLE_LINK, &link) == ITEM_WHOLE;
    entry_free(&entry);
    return !whole && !is_gone(txn, table, key);
}

// What a damaged record leaves behind, since it cannot say which items were its own.
static bool is_stray(Txn *txn, CacheTable table, const Key *key, const void *context) {
    (void)context;
    Bytes item = {0};
    bool wanted =
        table == TABLE_CODE ? entries_link_to(txn, key) : txn_get(txn, table, key, &item) == ITEM_WHOLE;
    if (wanted && table == TABLE_USE)
        wanted = entries_item_state(txn, TABLE_RECORD, key) == ITEM_WHOLE;
    if (wanted && table == TABLE_LINK)
        wanted = item.size == KEY_SIZE &&
                 entries_item_state(txn, TABLE_RECORD, (const Key *)item.data) == ITEM_WHOLE;
    bytes_free(&item);
    return !wanted && !is_gone(txn, table, key);
}

void audit_verify(CacheStore *store, AuditCounts *counts) {
    static const CacheTable OTHERS[] = {TABLE_USE, TABLE_LINK, TABLE_CODE};
    Error ignored; // damage counts even where it cannot be removed
    StoreStats before = {0};
    store_add_stats(store, &before);
    Db *db = store_db(store);
    uint64_t set_aside = db_aside_count(db);
    size_t damaged = 0, strays = 0, checked = before.entries + before.tunings;
    store_purge(store, TABLE_RECORD, is_damaged_entry, NULL, &damaged, &ignored);
    store_purge(store, TABLE_TUNING, is_stray, NULL, &damaged, &ignored);
    for (size_t i = 0; i < sizeof OTHERS / sizeof *OTHERS; i++)
        store_purge(store, OTHERS[i], is_stray, NULL, &strays, &ignored);
    store_flush(store); // whose tenure, if it can have one, looks into what the reads have met
    if (db_aside_count(db) != set_aside || db_looks_broken(db))
        damaged = checked ? checked : 1;
    counts->checked += checked;
    counts->damaged += damaged;
}

typedef struct {
    const char *unless_generator;
    uint64_t used_since;
} Keeping;

static bool is_unwanted_entry(Txn *txn, CacheTable table, const Key *key, const void *context) {
    const Keeping *keeping = context;
    Entry entry;
    EntryUse use;
    bool wanted = entries_get_record(txn, key, &entry) && entries_get_use(txn, key, &use) &&
                  use.time >= keeping->used_since;
    if (wanted && keeping->unless_generator && use.origin != ORIGIN_IMPORTED)
        wanted = strcmp(entry.record.generator, keeping->unless_generator) == 0;
    entry_free(&entry);
    return !wanted && !is_gone(txn, table, key);
}

static bool is_any(Txn *txn, CacheTable table, const Key *key, const void *context) {
    (void)txn, (void)table, (void)key, (void)context;
    return true;
}

bool audit_prune(CacheStore *store, const Pruning *pruning, size_t *removed, Error *error) {
    AuditCounts counts = {0};
    audit_verify(store, &counts);
    *removed += counts.damaged;
    Keeping keeping = {.unless_generator = pruning->unless_generator};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (pruning->older_than >= 0 && pruning->older_than < now.tv_sec)
        keeping.used_since =
            (uint64_t)(now.tv_sec - pruning->older_than) * 1000000 + (uint64_t)now.tv_nsec / 1000;
    if (!store_purge(store, TABLE_RECORD, is_unwanted_entry, &keeping, removed, error) ||
        (pruning->tunings && !store_purge(store, TABLE_TUNING, is_any, NULL, removed, error)) ||
        (pruning->max_bytes >= 0 && !store_shrink(store, (size_t)pruning->max_bytes, removed, error)))
        return fail(error, error->code, NULL, "no room was freed: %s", error->message);
    if (!store_compact(store, error))
        return fail(error, error->code, NULL,
                    "%zu removed, but the cache's file could not be made smaller: %s", *removed,
                    error->message);
    store_prepare(store, &(Error){0}); // takes the reserve again, for the next time
    return true;
}
