// A node's cache: up to three layers that read as one.
//
//   memory   takes what the disk cannot: when it is full, read-only or of a newer format, until it can
//   disk     the LMDB store, which other daemons may share
//   base     a bundle, read-only
//
// Trouble with a layer never fails a request. The cache says why once, and goes on with the others.
// Any thread may read; one thread at a time may call the functions that write.
#ifndef WEFT_CACHE_CACHE_H
#define WEFT_CACHE_CACHE_H

#include "cache/audit.h"

typedef struct Cache Cache;

typedef struct {
    const char *folder; // NULL for memory alone
    const char *base;   // a bundle's path, or NULL
    size_t limit;       // 0 for the default
    Notice *notice;
} CacheOptions;

typedef struct {
    StoreStats stores;
    size_t base_entries, limit;
    bool writable;      // whether the last write reached the disk
    const char *folder; // the one in use, or ""
    Error trouble;      // the latest reason for not using the folder that was asked for; else ERROR_NONE
} CacheStats;

// Fails only for a base that cannot be read.
Cache *cache_open(const CacheOptions *options, Error *error);
void cache_close(Cache *cache);

bool cache_get(Cache *cache, CacheTable table, const Key *key, Bytes *item);

// Fills in all but the entry's code, which cache_get_code() adds. Either leaves it empty if it fails.
bool cache_get_record(Cache *cache, const Key *key, Entry *entry);
bool cache_get_code(Cache *cache, Entry *entry);
EntryUse cache_use(Cache *cache, const Key *key);

// A cursor over the keys of a table, in all layers. It holds no lock, so the cache may change meanwhile.
typedef struct {
    CacheTable table;
    Key key;
    bool started;     // then the next key is after `key`; otherwise it may be `key` itself
    bool within_half; // keep to the keys with the first half of `key`
} CacheCursor;

bool cache_next(Cache *cache, CacheCursor *cursor);

// Notes that an entry was served, in memory. True when cache_flush() is due.
bool cache_touch(Cache *cache, const Key *key);

// Catches up with a file that was replaced or removed, at the cost of a system call. After a miss, call
// it and look again: another thread may have caught up in between, so nothing can tell that there is no need.
void cache_refresh(Cache *cache);

// How often the disk's file could not be read. Each such read passed for a miss, or for the end of a table.
uint64_t cache_failed_reads(Cache *cache);

// False if the folder has a file that is refused or cannot be opened, whose entries then seem not to exist.
bool cache_is_readable(Cache *cache, Error *error);

// Whether cache_flush() has more to do than note uses: entries wait in memory, or a read has met damage.
bool cache_is_behind(Cache *cache);

CacheStats cache_stats(Cache *cache);
bool cache_sync(Cache *cache, Error *error);

// An unnamed file in which to gather a bundle, or -1.
int cache_scratch_file(Cache *cache, Error *error);

// These write. cache_flush() returns whether it had anything to.
bool cache_flush(Cache *cache);
void cache_put(Cache *cache, const Entry *entry, Origin origin);
bool cache_put_tuning(Cache *cache, const Tuning *tuning, Error *error); // false unless it will last
bool cache_import(Cache *cache, const Bundle *bundle, Error *error);     // checks it, and takes all or none
bool cache_verify(Cache *cache, AuditCounts *counts, Error *error);      // fails if the file cannot be opened
bool cache_prune(Cache *cache, const Pruning *pruning, size_t *removed, Error *error);

#endif
