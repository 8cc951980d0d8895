// There is no list in order of use for hits to keep up. When room is first needed, one scan finds the oldest
// thousand entries; each later eviction takes the next of them that has not been used since.
#include "cache/store.h"

#include "cache/touches.h"
#include "protocol/base/integers.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

enum {
    VICTIMS = 1024,
    TOUCHES_A_TRANSACTION = 16, // few, since each may copy a page, and a small cache has few to spare
    REMOVALS_A_TENURE = 512,    // so that other daemons get theirs
    PAGE = 4096,
    ENTRY_OVERHEAD = 512, // its use, its link and the keys
    MOST_TENURES = 4,
};

static const TenureTerms BRIEFLY = {.patience_ms = 100}, FOR_A_CLIENT = {.patience_ms = 10000},
                         FOR_AN_IMPORT = {.patience_ms = 60000},
                         FOR_A_PRUNE = {.patience_ms = 60000, .frees_room = true};

struct CacheStore {
    Db *db;
    bool was_kept_waiting; // then no other client waits for the same paused daemon
    atomic_uint_fast64_t evictions;
    size_t victim_count, next_victim;
    RecentUse victims[2 * VICTIMS];
    Touches touches;
};

// The rest of the file is for the pages that transactions copy, and for gaps between free ones.
static size_t budget(const CacheStore *store) {
    return db_limit(store->db) / 5 * 4;
}

Db *store_db(CacheStore *store) {
    return store->db;
}

typedef struct {
    CacheTable table;
    const Key *key;
    Bytes *item;
    Key next;
    bool found;
} Fetch;

static void read_item(Txn *txn, void *context) {
    Fetch *fetch = context;
    bytes_free(fetch->item);
    fetch->found = txn_get(txn, fetch->table, fetch->key, fetch->item) == ITEM_WHOLE;
    // Any that was ever sealed under this key will do. So a long copy need not fit between two commits.
    txn->is_proved = fetch->found && (fetch->table == TABLE_RECORD || fetch->table == TABLE_CODE);
}

bool store_get(CacheStore *store, CacheTable table, const Key *key, Bytes *item) {
    Fetch fetch = {table, key, .item = item};
    if (db_read(store->db, read_item, &fetch) && fetch.found)
        return true;
    bytes_free(item);
    return false;
}

static void read_next_key(Txn *txn, void *context) {
    Fetch *fetch = context;
    fetch->next = *fetch->key;
    fetch->found = txn_seek(txn, fetch->table, &fetch->next);
}

bool store_seek(CacheStore *store, CacheTable table, Key *key) {
    Fetch fetch = {table, .key = key};
    if (!db_read(store->db, read_next_key, &fetch) || !fetch.found)
        return false;
    *key = fetch.next;
    return true;
}

bool store_use(CacheStore *store, const Key *key, EntryUse *use) {
    Bytes item = {0};
    bool found = store_get(store, TABLE_USE, key, &item);
    *use = use_decode(&item);
    bytes_free(&item);
    return found;
}

static void read_stats(Txn *txn, void *stats) {
    *(StoreStats *)stats = (StoreStats){txn_count(txn, TABLE_RECORD), txn_count(txn, TABLE_TUNING),
                                        .bytes = txn_used_bytes(txn)};
}

void store_add_stats(CacheStore *store, StoreStats *stats) {
    StoreStats own;
    if (db_read(store->db, read_stats, &own)) {
        stats->entries += own.entries;
        stats->tunings += own.tunings;
        stats->bytes += own.bytes;
    }
    stats->evictions += store->evictions;
    stats->damaged += db_damage_count(store->db);
}

bool store_touch(CacheStore *store, const Key *key) {
    return touches_add(&store->touches, key) >= MOST_TOUCHES / 2;
}

// A piece of writing, and the lock that it needs.
typedef struct {
    bool (*write)(CacheStore *store, void *what, Error *error);
    void *what;
    TenureTerms terms;
} Tenure;

// If the file goes during the tenure, the writing is done again in the one that has taken its place.
static bool run_tenure(CacheStore *store, Tenure tenure, Error *error) {
    if (store->was_kept_waiting && tenure.terms.patience_ms <= FOR_A_CLIENT.patience_ms)
        tenure.terms.patience_ms = 0;
    for (int tenures = 0; tenures < MOST_TENURES; tenures++) {
        if (!db_lock(store->db, tenure.terms, error)) {
            store->was_kept_waiting |=
                error->code == ERROR_BUSY && tenure.terms.patience_ms >= FOR_A_CLIENT.patience_ms;
            return false;
        }
        store->was_kept_waiting = false;
        bool written = tenure.write(store, tenure.what, error);
        if (db_unlock(store->db))
            return written;
    }
    return fail(error, ERROR_IO, NULL, "the cache's file is replaced as fast as it is written");
}

static bool check(int status, Error *error) {
    return !status || fail(error, ERROR_IO, NULL, "cannot write to the cache%s: %s",
                           lmdb_lacks_room(status) ? ", whose disk may be full" : "", lmdb_describe(status));
}

// Another daemon may have noted a later use.
static bool write_touches(CacheStore *store, void *what, Error *error) {
    (void)what, (void)error;
    size_t count;
    RecentUse *touches = touches_take(&store->touches, &count);
    if (count) // neighbours share pages
        qsort(touches, count, sizeof *touches, key_compare);
    for (size_t first = 0; first < count; first += TOUCHES_A_TRANSACTION) {
        Txn txn = db_begin(store->db);
        for (size_t i = first; i < count && i < first + TOUCHES_A_TRANSACTION; i++) {
            EntryUse use;
            if (entries_get_use(&txn, &touches[i].key, &use) && use.time < touches[i].time) {
                use.time = touches[i].time;
                entries_put_use(&txn, &touches[i].key, use);
            }
        }
        db_end(store->db, &txn);
    }
    free(touches);
    return true;
}

// It never brings back a folder that has been removed.
bool store_flush(CacheStore *store) {
    Error error;
    return (touches_any(&store->touches) || db_is_suspect(store->db)) && db_file_bytes(store->db) &&
           run_tenure(store, (Tenure){write_touches, NULL, BRIEFLY}, &error);
}

static int compare_times(const void *a, const void *b) {
    uint64_t first = ((const RecentUse *)a)->time, second = ((const RecentUse *)b)->time;
    return (first > second) - (first < second);
}

static void keep_oldest(CacheStore *store) {
    qsort(store->victims, store->victim_count, sizeof *store->victims, compare_times);
    if (store->victim_count > VICTIMS)
        store->victim_count = VICTIMS;
}

static void consider_victim(void *context, const Key *key, const Bytes *item) {
    CacheStore *store = context;
    store->victims[store->victim_count++] = (RecentUse){*key, use_decode(item).time};
    if (store->victim_count == 2 * VICTIMS)
        keep_oldest(store);
}

// The least recently used entry, or NULL if there is none.
static const Key *next_victim(CacheStore *store, Txn *txn) {
    for (bool scanned = false; !txn->status;) {
        if (store->next_victim == store->victim_count) {
            if (scanned)
                break;
            store->next_victim = store->victim_count = 0;
            txn_scan(txn, TABLE_USE, consider_victim, store);
            keep_oldest(store);
            scanned = true;
            continue;
        }
        const RecentUse *victim = &store->victims[store->next_victim++];
        EntryUse use;
        if (entries_item_state(txn, TABLE_USE, &victim->key) != ITEM_ABSENT &&
            (!entries_get_use(txn, &victim->key, &use) || use.time == victim->time))
            return &victim->key;
    }
    return NULL;
}

typedef struct {
    size_t down_to, most; // bytes, and entries
    size_t count, used;   // afterwards
} Eviction;

// Each in a transaction of its own, so that the next can use the pages that it frees.
static bool evict(CacheStore *store, void *what, Error *error) {
    Eviction *eviction = what;
    write_touches(store, NULL, error);
    for (eviction->count = 0; eviction->count < eviction->most;) {
        Txn txn = db_begin(store->db);
        eviction->used = txn_used_bytes(&txn);
        const Key *victim = eviction->used > eviction->down_to ? next_victim(store, &txn) : NULL;
        if (victim)
            entries_remove(&txn, victim);
        int status = db_end(store->db, &txn);
        if (status)
            store->next_victim -= victim != NULL; // it is still there
        if (status ? !db_make_room(store->db, status) : !victim)
            return check(status, error);
        eviction->count += !status;
    }
    return true;
}

bool store_shrink(CacheStore *store, size_t bytes, size_t *removed, Error *error) {
    Eviction eviction = {bytes, REMOVALS_A_TENURE, .count = REMOVALS_A_TENURE};
    for (; eviction.count == REMOVALS_A_TENURE; *removed += eviction.count)
        if (!run_tenure(store, (Tenure){evict, &eviction, FOR_A_PRUNE}, error))
            return false;
    return true;
}

static bool too_large(const CacheStore *store, const char *about, size_t size, Error *error) {
    return fail(error, ERROR_IO, NULL,
                "%s%zu bytes do not fit a cache of %zu bytes, which keeps a fifth free; raise --cache-size",
                about, size, db_limit(store->db));
}

// An entry, or else a tuning.
typedef struct {
    const Entry *entry;
    Origin origin;
    const Key *key;
    const Bytes *tuning;
    size_t size;
} Arrival;

// Where the free pages are too scattered for it, it is tried again with ever more room.
static bool write_arrival(CacheStore *store, void *what, Error *error) {
    const Arrival *arrival = what;
    if (arrival->size > budget(store))
        return too_large(store, "about ", arrival->size, error);
    Eviction eviction = {budget(store) - arrival->size, .most = SIZE_MAX};
    for (size_t more = arrival->size / 4 + PAGE, tries = 0;; more *= 2, tries++) {
        evict(store, &eviction, error); // if it cannot, the write says why
        store->evictions += eviction.count;
        Txn txn = db_begin(store->db);
        if (arrival->entry)
            entries_put(&txn, arrival->entry, arrival->origin, touches_now(&store->touches));
        else
            txn_put(&txn, TABLE_TUNING, arrival->key, arrival->tuning);
        int status = db_end(store->db, &txn);
        if (status != LMDB_FULL || (tries && !eviction.count))
            return check(status, error);
        eviction.down_to = eviction.used > more ? eviction.used - more : 0;
    }
}

// About what an item takes in the file: whole pages if it is large, and else a share of a half-full one.
static size_t footprint(size_t size) {
    return size > PAGE / 2 - 64 ? round_up_size(size + 32, PAGE) : 2 * size;
}

bool store_put(CacheStore *store, const Entry *entry, Origin origin, Error *error) {
    Arrival arrival = {entry, origin,
                       .size = footprint(entry->encoded.size) + footprint(entry->code.size) + ENTRY_OVERHEAD};
    return run_tenure(store, (Tenure){write_arrival, &arrival, FOR_A_CLIENT}, error);
}

bool store_put_tuning(CacheStore *store, const Key *key, const Bytes *tuning, Error *error) {
    Arrival arrival = {.key = key, .tuning = tuning, .size = footprint(tuning->size)};
    return run_tenure(store, (Tenure){write_arrival, &arrival, FOR_A_CLIENT}, error);
}

static void put_bundle(CacheStore *store, Txn *txn, const Bundle *bundle) {
    for (size_t i = 0; i < bundle->count && !txn->status; i++) {
        const BundleItem *item = &bundle->items[i];
        Entry entry = {0};
        bool whole = true;
        if (item->table == TABLE_RECORD && (whole = bundle_get_entry(bundle, &item->key, &entry)))
            entries_put(txn, &entry, ORIGIN_IMPORTED, touches_now(&store->touches));
        if (item->table == TABLE_TUNING &&
            (whole = bundle_get(bundle, TABLE_TUNING, &item->key, &entry.encoded)))
            txn_put(txn, TABLE_TUNING, &item->key, &entry.encoded);
        entry_free(&entry);
        if (!whole)
            txn->status = EIO;
    }
}

// A transaction cannot use the pages that it frees, so the file outgrows its limit until it is rewritten.
static bool write_import(CacheStore *store, void *what, Error *error) {
    const Bundle *bundle = what;
    write_touches(store, NULL, error);
    Txn txn = db_begin(store->db);
    put_bundle(store, &txn, bundle);
    size_t evicted = 0, used;
    while ((used = txn_used_bytes(&txn)) > budget(store)) {
        const Key *victim = next_victim(store, &txn);
        if (!victim || bundle_find(bundle, TABLE_RECORD, victim)) {
            txn.status = txn.status ? txn.status : LMDB_FULL;
            break;
        }
        entries_remove(&txn, victim);
        evicted++;
    }
    int status = db_end(store->db, &txn);
    if (status) {
        store->next_victim = store->victim_count; // those that were passed over are still there
        return used > budget(store) ? too_large(store, "", used, error) : check(status, error);
    }
    store->evictions += evicted;
    if (db_file_bytes(store->db) > db_limit(store->db))
        db_compact(store->db, error); // if it cannot, the next start tries again
    return true;
}

bool store_import(CacheStore *store, const Bundle *bundle, Error *error) {
    size_t size = 0;
    for (size_t i = 0; i < bundle->count; i++)
        size += footprint(bundle->items[i].size) + ENTRY_OVERHEAD;
    // Each item may also cause a page in each table to be copied, but no page is copied twice.
    size_t copied = bundle->count * TABLE_COUNT * PAGE, file_bytes = db_file_bytes(store->db);
    TenureTerms terms = FOR_AN_IMPORT;
    terms.overdraft = 2 * size + (copied < file_bytes ? copied : file_bytes);
    return run_tenure(store, (Tenure){write_import, (void *)bundle, terms}, error);
}

typedef struct {
    CacheTable table;
    StoreFilter *is_unwanted;
    const void *context;
    bool unwanted;
    size_t count;
    Key keys[REMOVALS_A_TENURE]; // those that were found, and then the one that is being judged
} Purge;

static void judge_next(Txn *txn, void *context) {
    Purge *purge = context;
    purge->unwanted = purge->is_unwanted(txn, purge->table, &purge->keys[purge->count], purge->context);
}

static bool write_removals(CacheStore *store, void *what, Error *error) {
    const Purge *purge = what;
    for (const Key *key = purge->keys; key < purge->keys + purge->count;) {
        Txn txn = db_begin(store->db);
        bool unwanted = purge->is_unwanted(&txn, purge->table, key, purge->context);
        if (unwanted && purge->table == TABLE_RECORD)
            entries_remove(&txn, key);
        else if (unwanted)
            txn_delete(&txn, purge->table, key);
        int status = db_end(store->db, &txn);
        if (!status)
            key++;
        else if (!db_make_room(store->db, status))
            return check(status, error);
    }
    return true;
}

bool store_purge(CacheStore *store, CacheTable table, StoreFilter *is_unwanted, const void *context,
                 size_t *found, Error *error) {
    Purge purge = {table, is_unwanted, .context = context};
    Key key = {{0}};
    bool ok = true;
    for (bool more = true; more;) {
        more = store_seek(store, table, &key);
        purge.keys[purge.count] = key;
        purge.count += more && db_read(store->db, judge_next, &purge) && purge.unwanted;
        more = more && key_advance(&key);
        if (purge.count == REMOVALS_A_TENURE || (purge.count && !more)) {
            ok = ok && run_tenure(store, (Tenure){write_removals, &purge, FOR_A_PRUNE}, error);
            *found += purge.count;
            purge.count = 0;
        }
    }
    return ok;
}

static bool write_compact(CacheStore *store, void *what, Error *error) {
    (void)what;
    return db_compact(store->db, error);
}

bool store_compact(CacheStore *store, Error *error) {
    return run_tenure(store, (Tenure){write_compact, NULL, FOR_A_PRUNE}, error);
}

static bool fit_limit(CacheStore *store, void *what, Error *error) {
    (void)what;
    if (db_file_bytes(store->db) > db_limit(store->db)) { // the limit has been lowered
        Eviction eviction = {budget(store), .most = SIZE_MAX};
        evict(store, &eviction, error);
        store->evictions += eviction.count;
        db_compact(store->db, error);
    }
    return true;
}

// A folder that is in use is no trouble.
bool store_prepare(CacheStore *store, Error *error) {
    return run_tenure(store, (Tenure){fit_limit, NULL, BRIEFLY}, error) || error->code == ERROR_BUSY;
}

CacheStore *store_new(const DbOptions *options) {
    Db *db = db_new(options);
    if (!db)
        return NULL;
    CacheStore *store = NEW(CacheStore);
    store->db = db;
    return store;
}

void store_close(CacheStore *store) {
    store_flush(store);
    db_sync(store->db, &(Error){0});
    db_free(store->db);
    free(store);
}
