// Entries in one Db, kept within a size by evicting the least recently used. Any thread may read or touch;
// one thread at a time in each process may call the functions that write.
#ifndef WEFT_CACHE_STORE_H
#define WEFT_CACHE_STORE_H

#include "cache/bundle.h"
#include "cache/db.h"
#include "cache/entries.h"

typedef struct CacheStore CacheStore;

typedef struct {
    size_t entries, tunings, bytes;
    uint64_t evictions, damaged;
} StoreStats;

// NULL if there can be no store in memory.
CacheStore *store_new(const DbOptions *options);
void store_close(CacheStore *store);
Db *store_db(CacheStore *store);

bool store_get(CacheStore *store, CacheTable table, const Key *key, Bytes *item);
bool store_seek(CacheStore *store, CacheTable table, Key *key);
bool store_use(CacheStore *store, const Key *key, EntryUse *use);
void store_add_stats(CacheStore *store, StoreStats *stats);

// Notes a use in memory. True when so many are noted that store_flush() is due.
bool store_touch(CacheStore *store, const Key *key);

// These write. store_prepare() creates the file, or brings it within its limit, and store_flush() returns
// whether it had anything to write.
bool store_prepare(CacheStore *store, Error *error);
bool store_flush(CacheStore *store);
bool store_put(CacheStore *store, const Entry *entry, Origin origin, Error *error);
bool store_put_tuning(CacheStore *store, const Key *key, const Bytes *tuning, Error *error);

// In one transaction, evictions included.
bool store_import(CacheStore *store, const Bundle *bundle, Error *error);

// Evicts until the entries take no more than `bytes`, and adds to `*removed`.
bool store_shrink(CacheStore *store, size_t bytes, size_t *removed, Error *error);
bool store_compact(CacheStore *store, Error *error);

// Removes the items of `table` for which `is_unwanted` holds; for a record, its whole entry. It looks without
// the lock, and looks again before it removes. Adds to `*found`, even those that it could not remove.
typedef bool StoreFilter(Txn *txn, CacheTable table, const Key *key, const void *context);
bool store_purge(CacheStore *store, CacheTable table, StoreFilter *is_unwanted, const void *context,
                 size_t *found, Error *error);

#endif
