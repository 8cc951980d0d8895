// An entry is four items, written and removed in one transaction: its record, its code, its use, and a link
// from the code to the record. Code goes when its last link does.
//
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
    USE_SIZE = 17,
    PAGE = 4096,
    ENTRY_OVERHEAD = 512, // its use, its link and the keys
};

struct Store {
    Db *db;
    DbMode mode;
    size_t limit;
    atomic_uint_fast64_t evictions;
    size_t victim_count, next_victim;
    Touch victims[2 * VICTIMS];
    Touches touches;
};

// The rest of the file is for the pages that transactions copy, and for gaps between free ones.
static size_t budget(const Store *store) {
    return store->limit / 5 * 4;
}

bool store_get(Store *store, Table table, const Key *key, Bytes *item) {
    Txn txn = db_begin(store->db, false);
    bool found = db_get(&txn, table, key, item) == ITEM_WHOLE;
    db_end(&txn);
    return found;
}

bool store_seek(Store *store, Table table, Key *key) {
    Txn txn = db_begin(store->db, false);
    bool found = db_seek(&txn, table, key);
    db_end(&txn);
    return found;
}

static Use decode_use(const Bytes *item) {
    if (item->size < USE_SIZE)
        return (Use){0};
    return (Use){.origin = (Origin)bytes_read_number(item->data, 1),
                 .time = bytes_read_number(item->data + 1, 8),
                 .code_size = bytes_read_number(item->data + 9, 8)};
}

static bool get_use(Txn *txn, const Key *key, Use *use) {
    Bytes item = {0};
    bool found = db_get(txn, TABLE_USE, key, &item) == ITEM_WHOLE;
    *use = decode_use(&item);
    bytes_free(&item);
    return found;
}

static void put_use(Txn *txn, const Key *key, Use use) {
    Bytes item = {0};
    bytes_append_number(&item, use.origin, 1);
    bytes_append_number(&item, use.time, 8);
    bytes_append_number(&item, use.code_size, 8);
    db_put(txn, TABLE_USE, key, &item);
    bytes_free(&item);
}

bool store_use(Store *store, const Key *key, Use *use) {
    Txn txn = db_begin(store->db, false);
    bool found = get_use(&txn, key, use);
    db_end(&txn);
    return found;
}

void store_add_stats(Store *store, StoreStats *stats) {
    Txn txn = db_begin(store->db, false);
    stats->entries += db_count(&txn, TABLE_RECORD);
    stats->tunings += db_count(&txn, TABLE_TUNING);
    stats->bytes += db_used_bytes(&txn);
    db_end(&txn);
    stats->evictions += store->evictions;
    stats->damaged += db_damage_count(store->db);
}

void store_sync(Store *store) {
    db_sync(store->db);
}

bool store_touch(Store *store, const Key *key) {
    return store->mode != DB_READ_ONLY && touches_add(&store->touches, key) >= MOST_TOUCHES / 2;
}

bool store_flush(Store *store) {
    size_t count;
    Touch *touches = touches_take(&store->touches, &count);
    if (count) // neighbours share pages
        qsort(touches, count, sizeof *touches, key_compare);
    for (size_t first = 0; first < count; first += TOUCHES_A_TRANSACTION) {
        Txn txn = db_begin(store->db, true);
        for (size_t i = first; i < count && i < first + TOUCHES_A_TRANSACTION; i++) {
            Use use;
            if (get_use(&txn, &touches[i].key, &use)) {
                use.time = touches[i].time;
                put_use(&txn, &touches[i].key, use);
            }
        }
        db_end(&txn);
    }
    free(touches);
    return count > 0;
}

static Key link_key(const Key *code, const Key *record) {
    Key key = *record;
    memcpy(key.bytes, code->bytes, KEY_HALF);
    return key;
}

static bool is_linked(Txn *txn, const Key *code) {
    Key link = key_extend(code, NULL, 0);
    return db_seek(txn, TABLE_LINK, &link) && key_same_half(&link, code);
}

static ItemState item_state(Txn *txn, Table table, const Key *key) {
    Bytes item = {0};
    ItemState state = db_get(txn, table, key, &item);
    bytes_free(&item);
    return state;
}

// Leaves `code` empty.
static bool get_record(Txn *txn, const Key *key, Entry *entry) {
    *entry = (Entry){.key = *key};
    return db_get(txn, TABLE_RECORD, key, &entry->encoded) == ITEM_WHOLE && entry_decode(entry);
}

static void remove_entry(Txn *txn, const Key *key) {
    Entry entry;
    if (get_record(txn, key, &entry)) {
        Key link = link_key(&entry.code_key, key);
        db_delete(txn, TABLE_LINK, &link);
        if (!is_linked(txn, &entry.code_key))
            db_delete(txn, TABLE_CODE, &entry.code_key);
    }
    entry_free(&entry);
    db_delete(txn, TABLE_RECORD, key);
    db_delete(txn, TABLE_USE, key);
}

static void write_entry(Store *store, Txn *txn, const Entry *entry, Origin origin) {
    remove_entry(txn, &entry->key);
    Key link = link_key(&entry->code_key, &entry->key), key = entry->key;
    db_put(txn, TABLE_LINK, &link, &(Bytes){.data = (char *)key.bytes, .size = KEY_SIZE});
    if (item_state(txn, TABLE_CODE, &entry->code_key) != ITEM_WHOLE)
        db_put(txn, TABLE_CODE, &entry->code_key, &entry->code);
    db_put(txn, TABLE_RECORD, &key, &entry->encoded);
    put_use(txn, &key, (Use){origin, touches_now(&store->touches), entry->code.size});
}

static int compare_times(const void *a, const void *b) {
    uint64_t first = ((const Touch *)a)->time, second = ((const Touch *)b)->time;
    return (first > second) - (first < second);
}

static void keep_oldest(Store *store) {
    qsort(store->victims, store->victim_count, sizeof *store->victims, compare_times);
    if (store->victim_count > VICTIMS)
        store->victim_count = VICTIMS;
}

static void consider_victim(void *context, const Key *key, const Bytes *item) {
    Store *store = context;
    store->victims[store->victim_count++] = (Touch){*key, decode_use(item).time};
    if (store->victim_count == 2 * VICTIMS)
        keep_oldest(store);
}

// False if it could remove nothing.
static bool evict_one(Store *store) {
    for (bool scanned = false;;) {
        if (store->next_victim == store->victim_count) {
            if (scanned)
                return false;
            store->next_victim = store->victim_count = 0;
            Txn txn = db_begin(store->db, false);
            db_scan(&txn, TABLE_USE, consider_victim, store);
            db_end(&txn);
            keep_oldest(store);
            scanned = true;
            continue;
        }
        const Touch *victim = &store->victims[store->next_victim++];
        Txn txn = db_begin(store->db, true);
        Use use;
        bool due = item_state(&txn, TABLE_USE, &victim->key) != ITEM_ABSENT &&
                   (!get_use(&txn, &victim->key, &use) || use.time == victim->time);
        if (due)
            remove_entry(&txn, &victim->key);
        if (db_end(&txn) != 0)
            return false;
        if (due)
            return true;
    }
}

static size_t used_bytes(Store *store) {
    Txn txn = db_begin(store->db, false);
    size_t bytes = db_used_bytes(&txn);
    db_end(&txn);
    return bytes;
}

static size_t evict_down_to(Store *store, size_t bytes) {
    size_t count = 0;
    while (used_bytes(store) > bytes && evict_one(store))
        count++;
    return count;
}

static bool refuse_write(const Store *store, size_t size, Error *error) {
    if (store->mode == DB_READ_ONLY)
        return !fail(error, ERROR_IO, NULL, "the cache is read-only");
    if (size > budget(store))
        return !fail(error, ERROR_IO, NULL,
                     "about %zu bytes do not fit a cache of %zu bytes, which keeps a fifth free; raise "
                     "--cache-size",
                     size, store->limit);
    return false;
}

// Runs `write` in a transaction, after making room for `size` bytes. Where the free pages are too scattered
// for it, it is run again with ever more room.
static bool write_with_room(Store *store, size_t size, void (*write)(Store *, Txn *, const void *),
                            const void *what, Error *error) {
    if (refuse_write(store, size, error))
        return false;
    db_repair(store->db);
    store_flush(store);
    store->evictions += evict_down_to(store, budget(store) - size);
    for (size_t more = size / 4 + PAGE;; more *= 2) {
        Txn txn = db_begin(store->db, true);
        write(store, &txn, what);
        int status = db_end(&txn);
        if (status && db_repair(store->db)) {
            txn = db_begin(store->db, true);
            write(store, &txn, what);
            status = db_end(&txn);
        }
        if (!status)
            return true;
        size_t used = used_bytes(store);
        size_t evicted = status == DB_FULL ? evict_down_to(store, used > more ? used - more : 0) : 0;
        store->evictions += evicted;
        if (!evicted)
            return fail(error, ERROR_IO, NULL, "%s", db_describe(status));
    }
}

typedef struct {
    const Entry *entry;
    Origin origin;
} Arrival;

static void write_arrival(Store *store, Txn *txn, const void *what) {
    const Arrival *arrival = what;
    write_entry(store, txn, arrival->entry, arrival->origin);
}

// About what an item takes in the file: whole pages if it is large, and else a share of a half-full one.
static size_t footprint(size_t size) {
    return size > PAGE / 2 - 64 ? round_up_size(size + 32, PAGE) : 2 * size;
}

bool store_put(Store *store, const Entry *entry, Origin origin, Error *error) {
    size_t size = footprint(entry->encoded.size) + footprint(entry->code.size) + ENTRY_OVERHEAD;
    return write_with_room(store, size, write_arrival, &(Arrival){entry, origin}, error);
}

typedef struct {
    const Key *key;
    Bytes item;
} KeyedItem;

static void write_tuning(Store *store, Txn *txn, const void *what) {
    (void)store;
    const KeyedItem *tuning = what;
    db_put(txn, TABLE_TUNING, tuning->key, &tuning->item);
}

bool store_put_tuning(Store *store, const Key *key, const Tuning *tuning, Error *error) {
    KeyedItem keyed = {.key = key};
    tuning_encode(tuning, &keyed.item);
    bool stored = write_with_room(store, footprint(keyed.item.size), write_tuning, &keyed, error);
    bytes_free(&keyed.item);
    return stored;
}

static void write_bundle(Store *store, Txn *txn, const void *what) {
    const Bundle *bundle = what;
    for (size_t i = 0; i < bundle->count && !txn->status; i++) {
        const BundleItem *item = &bundle->items[i];
        Entry entry = {0};
        bool whole = true;
        if (item->table == TABLE_RECORD && (whole = bundle_get_entry(bundle, &item->key, &entry)))
            write_entry(store, txn, &entry, ORIGIN_IMPORTED);
        if (item->table == TABLE_TUNING &&
            (whole = bundle_get(bundle, TABLE_TUNING, &item->key, &entry.encoded)))
            db_put(txn, TABLE_TUNING, &item->key, &entry.encoded);
        entry_free(&entry);
        if (!whole)
            txn->status = EIO;
    }
}

bool store_import(Store *store, const Bundle *bundle, Error *error) {
    size_t size = 0;
    for (size_t i = 0; i < bundle->count; i++)
        size +=
            footprint(bundle->items[i].size) + (bundle->items[i].table == TABLE_RECORD ? ENTRY_OVERHEAD : 0);
    return write_with_room(store, size, write_bundle, bundle, error);
}

// Calls `visit` on each key of a table, in a transaction of its own. Returns how often it returned true.
static size_t sweep(Store *store, Table table, bool (*visit)(Txn *, const Key *, const void *),
                    const void *context) {
    size_t count = 0;
    Key key = {{0}};
    for (bool more = true; more;) {
        Txn txn = db_begin(store->db, store->mode != DB_READ_ONLY);
        more = db_seek(&txn, table, &key);
        count += more && visit(&txn, &key, context);
        db_end(&txn);
        more = more && key_advance(&key);
    }
    return count;
}

static bool drop_if_damaged(Txn *txn, const Key *key, const void *context) {
    (void)context;
    Entry entry;
    bool whole = get_record(txn, key, &entry) &&
                 db_get(txn, TABLE_CODE, &entry.code_key, &entry.code) == ITEM_WHOLE &&
                 entry_is_consistent(&entry) && item_state(txn, TABLE_USE, key) == ITEM_WHOLE;
    Key link = link_key(&entry.code_key, key);
    whole = whole && item_state(txn, TABLE_LINK, &link) == ITEM_WHOLE;
    entry_free(&entry);
    if (!whole)
        remove_entry(txn, key);
    return !whole;
}

// What a damaged record leaves behind, since it cannot say which items were its own.
static bool drop_if_stray(Txn *txn, const Key *key, const void *context) {
    Table table = *(const Table *)context;
    Bytes item = {0};
    bool wanted = table == TABLE_CODE ? is_linked(txn, key) : db_get(txn, table, key, &item) == ITEM_WHOLE;
    if (wanted && table == TABLE_USE)
        wanted = item_state(txn, TABLE_RECORD, key) == ITEM_WHOLE;
    if (wanted && table == TABLE_LINK)
        wanted = item.size == KEY_SIZE && item_state(txn, TABLE_RECORD, (const Key *)item.data) == ITEM_WHOLE;
    bytes_free(&item);
    if (!wanted)
        db_delete(txn, table, key);
    return !wanted;
}

void store_verify(Store *store, Verdict *verdict) {
    StoreStats before = {0};
    store_add_stats(store, &before);
    size_t damaged = sweep(store, TABLE_RECORD, drop_if_damaged, NULL);
    damaged += sweep(store, TABLE_TUNING, drop_if_stray, &(Table){TABLE_TUNING});
    sweep(store, TABLE_USE, drop_if_stray, &(Table){TABLE_USE});
    sweep(store, TABLE_LINK, drop_if_stray, &(Table){TABLE_LINK});
    sweep(store, TABLE_CODE, drop_if_stray, &(Table){TABLE_CODE});
    size_t checked = before.entries + before.tunings;
    verdict->checked += checked;
    verdict->damaged += db_repair(store->db) ? (checked ? checked : 1) : damaged;
}

typedef struct {
    const char *unless_generator;
    uint64_t used_since;
} Keeping;

static bool drop_if_unwanted(Txn *txn, const Key *key, const void *context) {
    const Keeping *keeping = context;
    Entry entry;
    Use use;
    bool wanted = get_record(txn, key, &entry) && get_use(txn, key, &use) && use.time >= keeping->used_since;
    if (wanted && keeping->unless_generator && use.origin != ORIGIN_IMPORTED)
        wanted = strcmp(entry.record.generator, keeping->unless_generator) == 0;
    entry_free(&entry);
    if (!wanted)
        remove_entry(txn, key);
    return !wanted;
}

static bool drop_tuning(Txn *txn, const Key *key, const void *context) {
    (void)context;
    db_delete(txn, TABLE_TUNING, key);
    return true;
}

size_t store_prune(Store *store, const Pruning *pruning) {
    if (store->mode == DB_READ_ONLY)
        return 0;
    store_flush(store);
    Verdict verdict = {0};
    store_verify(store, &verdict);
    Keeping keeping = {.unless_generator = pruning->unless_generator};
    uint64_t now = touches_now(&store->touches);
    if (pruning->older_than >= 0 && (uint64_t)pruning->older_than < now / 1000000)
        keeping.used_since = now - (uint64_t)pruning->older_than * 1000000;
    size_t removed = verdict.damaged + sweep(store, TABLE_RECORD, drop_if_unwanted, &keeping);
    if (pruning->tunings)
        removed += sweep(store, TABLE_TUNING, drop_tuning, NULL);
    if (pruning->max_bytes >= 0)
        removed += evict_down_to(store, (size_t)pruning->max_bytes);
    db_compact(store->db);
    return removed;
}

Store *store_open(const char *folder, DbMode mode, size_t limit, Notice *notice, Error *error) {
    Db *db = db_open(folder, mode, limit, notice, error);
    if (!db)
        return NULL;
    Store *store = NEW(Store);
    store->db = db;
    store->mode = mode;
    store->limit = limit;
    if (mode == DB_WRITABLE && db_file_bytes(db) > limit) { // the limit has been lowered
        store->evictions += evict_down_to(store, budget(store));
        db_compact(db);
    }
    db_repair(db);
    return store;
}

void store_close(Store *store) {
    store_flush(store);
    db_sync(store->db);
    db_close(store->db);
    free(store);
}
