#include "cache/cache.h"

#include "cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY, DISK, STORE_COUNT };
enum { MEMORY_LIMIT = 32 << 20, DEFAULT_LIMIT = 1 << 30 };

struct Cache {
    CacheStore *_Atomic stores[STORE_COUNT]; // NULL if absent; the one in memory is made when first needed
    Bundle base;                             // empty if absent
    char folder[PATH_MAX];
    size_t limit;
    Notice *notice;
    pthread_mutex_t trouble_lock;
    Error detour, trouble;  // why the folder is another than was asked for; why it cannot be written
    atomic_bool has_strays; // memory holds what the disk should
    bool said_no_memory;
    atomic_bool said_base_damaged;
};

// `why` is NULL when a write has gone well. Each spell of trouble is logged once.
static void note_trouble(Cache *cache, const Error *why) {
    pthread_mutex_lock(&cache->trouble_lock);
    bool is_news = !why != !cache->trouble.code;
    if (why)
        fail(&cache->trouble, why->code, NULL, "%s; new kernels are kept in memory", why->message);
    else
        cache->trouble = (Error){0};
    if (is_news)
        cache->notice("%s", why ? cache->trouble.message : "the cache can be written again");
    pthread_mutex_unlock(&cache->trouble_lock);
}

static bool open_disk(Cache *cache, const CacheOptions *options, Error *error) {
    const char *wanted = options->folder;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", wanted);
    if (folder_is_on_network(wanted)) {
        if (!folder_local_stand_in(wanted, path, error))
            return fail(error, ERROR_IO, NULL, "%s is on a network file system, and %s", wanted,
                        error->message);
        fail(&cache->detour, ERROR_IO, NULL, "%s is on a network file system; this node's cache is in %s",
             wanted, path);
        cache->notice("%s", cache->detour.message);
    }
    memcpy(cache->folder, path, sizeof path);
    cache->stores[DISK] =
        store_new(&(DbOptions){cache->folder, cache->limit, !options->limit, cache->notice});
    return store_prepare(cache->stores[DISK], error);
}

static CacheStore *memory_store(Cache *cache) {
    size_t limit = cache->limit < MEMORY_LIMIT ? cache->limit : MEMORY_LIMIT;
    if (!cache->stores[MEMORY])
        cache->stores[MEMORY] = store_new(&(DbOptions){.limit = limit, .notice = cache->notice});
    return cache->stores[MEMORY];
}

static bool open_base(Cache *cache, const char *path, Error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail(error, ERROR_IO, NULL, "cannot open the base %s: %s", path, strerror(errno));
    return bundle_open(fd, &cache->base, error) ||
           fail(error, error->code, NULL, "%s: %s", path, error->message);
}

Cache *cache_open(const CacheOptions *options, Error *error) {
    Cache *cache = NEW(Cache);
    cache->base.fd = -1;
    cache->limit = options->limit ? options->limit : DEFAULT_LIMIT;
    cache->notice = options->notice;
    pthread_mutex_init(&cache->trouble_lock, NULL);
    if (options->base && !open_base(cache, options->base, error)) {
        cache_close(cache);
        return NULL;
    }
    Error why;
    if (options->folder && !open_disk(cache, options, &why))
        note_trouble(cache, &why);
    return cache;
}

void cache_close(Cache *cache) {
    cache_flush(cache);
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            store_close(cache->stores[i]);
    if (cache->base.fd >= 0)
        bundle_close(&cache->base);
    pthread_mutex_destroy(&cache->trouble_lock);
    free(cache);
}

bool cache_get(Cache *cache, CacheTable table, const Key *key, Bytes *item) {
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i] && store_get(cache->stores[i], table, key, item))
            return true;
    if (!bundle_find(&cache->base, table, key))
        return false;
    if (bundle_get(&cache->base, table, key, item))
        return true;
    if (!atomic_exchange(&cache->said_base_damaged, true))
        cache->notice("the base bundle is damaged or was overwritten; what cannot be read there is a miss");
    return false;
}

bool cache_get_record(Cache *cache, const Key *key, Entry *entry) {
    *entry = (Entry){.key = *key};
    if (cache_get(cache, TABLE_RECORD, key, &entry->encoded) && entry_decode(entry))
        return true;
    entry_free(entry);
    return false;
}

bool cache_get_code(Cache *cache, Entry *entry) {
    if (cache_get(cache, TABLE_CODE, &entry->code_key, &entry->code))
        return true;
    entry_free(entry);
    return false;
}

EntryUse cache_use(Cache *cache, const Key *key) {
    EntryUse use = {0};
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i] && store_use(cache->stores[i], key, &use))
            break;
    if (use.origin == ORIGIN_IMPORTED || !bundle_find(&cache->base, TABLE_RECORD, key))
        return use;
    Entry entry;
    const BundleItem *code =
        cache_get_record(cache, key, &entry) ? bundle_find(&cache->base, TABLE_CODE, &entry.code_key) : NULL;
    entry_free(&entry);
    use.origin = ORIGIN_BASE;
    use.code_size = code ? code->size - SEAL_SIZE : use.code_size;
    return use;
}

bool cache_next(Cache *cache, CacheCursor *cursor) {
    Key from = cursor->key, least = from;
    if (cursor->started && !key_advance(&from))
        return false;
    bool found = false;
    for (int i = 0; i <= STORE_COUNT; i++) {
        Key key = from;
        bool has = i == STORE_COUNT ? bundle_seek(&cache->base, cursor->table, &key)
                                    : cache->stores[i] && store_seek(cache->stores[i], cursor->table, &key);
        if (has && (!found || key_compare(&key, &least) < 0))
            least = key;
        found |= has;
    }
    if (!found || (cursor->within_half && !key_same_half(&least, &cursor->key)))
        return false;
    cursor->key = least;
    cursor->started = true;
    return true;
}

bool cache_touch(Cache *cache, const Key *key) {
    bool due = false;
    for (int i = 0; i < STORE_COUNT; i++)
        due |= cache->stores[i] && store_touch(cache->stores[i], key);
    return due;
}

void cache_refresh(Cache *cache) {
    if (cache->stores[DISK])
        db_refresh(store_db(cache->stores[DISK]));
}

uint64_t cache_failed_reads(Cache *cache) {
    return cache->stores[DISK] ? db_failed_reads(store_db(cache->stores[DISK])) : 0;
}

bool cache_is_readable(Cache *cache, Error *error) {
    return !cache->stores[DISK] || db_is_readable(store_db(cache->stores[DISK]), error);
}

bool cache_is_behind(Cache *cache) {
    return cache->has_strays || (cache->stores[DISK] && db_is_suspect(store_db(cache->stores[DISK])));
}

CacheStats cache_stats(Cache *cache) {
    CacheStore *disk = cache->stores[DISK];
    CacheStats stats = {.base_entries = bundle_count(&cache->base, TABLE_RECORD),
                        .limit = disk ? db_limit(store_db(disk)) : cache->limit,
                        .folder = cache->folder};
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            store_add_stats(cache->stores[i], &stats.stores);
    pthread_mutex_lock(&cache->trouble_lock);
    stats.writable = disk && !cache->trouble.code;
    stats.trouble = cache->trouble.code ? cache->trouble : cache->detour;
    pthread_mutex_unlock(&cache->trouble_lock);
    return stats;
}

bool cache_sync(Cache *cache, Error *error) {
    return !cache->stores[DISK] || db_sync(store_db(cache->stores[DISK]), error);
}

int cache_scratch_file(Cache *cache, Error *error) {
    int fd = open(cache->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        fd = memfd_create("weft-import", MFD_CLOEXEC);
    if (fd < 0)
        fail(error, ERROR_IO, NULL, "cannot make a temporary file: %s", strerror(errno));
    return fd;
}

static bool copy_to_disk(Cache *cache, CacheTable table, const Key *key, Error *error) {
    Entry entry = {0};
    bool copied = true;
    if (table == TABLE_TUNING && store_get(cache->stores[MEMORY], table, key, &entry.encoded))
        copied = store_put_tuning(cache->stores[DISK], key, &entry.encoded, error);
    if (table == TABLE_RECORD && cache_get_record(cache, key, &entry) && cache_get_code(cache, &entry))
        copied = store_put(cache->stores[DISK], &entry, cache_use(cache, key).origin, error);
    entry_free(&entry);
    return copied;
}

static bool is_up_to(Txn *txn, CacheTable table, const Key *key, const void *last) {
    (void)txn, (void)table;
    return key_compare(key, last) <= 0;
}

static bool move_table(Cache *cache, CacheTable table, Error *error) {
    Key key = {{0}}, last = key;
    bool ok = true;
    for (bool more = true; ok && more && store_seek(cache->stores[MEMORY], table, &key);
         more = key_advance(&key))
        if ((ok = copy_to_disk(cache, table, &key, error)))
            last = key;
    store_purge(cache->stores[MEMORY], table, is_up_to, &last, &(size_t){0}, &(Error){0});
    return ok;
}

// Once the disk takes writes again, it also takes what had to wait in memory.
static bool recover(Cache *cache) {
    Error error;
    bool moved = !cache->has_strays ||
                 (move_table(cache, TABLE_TUNING, &error) && move_table(cache, TABLE_RECORD, &error));
    cache->has_strays = !moved;
    if (moved)
        note_trouble(cache, NULL);
    return moved;
}

// With nothing waiting in memory, no write would show that the trouble of the start has ended.
static void try_disk_again(Cache *cache) {
    if (cache->stores[DISK] && cache->trouble.code && !cache->has_strays &&
        store_prepare(cache->stores[DISK], &(Error){0}))
        note_trouble(cache, NULL);
}

bool cache_flush(Cache *cache) {
    try_disk_again(cache);
    bool wrote = cache->has_strays && recover(cache);
    for (int i = 0; i < STORE_COUNT; i++)
        wrote |= cache->stores[i] && store_flush(cache->stores[i]);
    return wrote;
}

// The disk is tried again at each write.
static CacheStore *after_disk_failed(Cache *cache, Error *error) {
    cache->has_strays = cache->stores[DISK] != NULL;
    if (cache->stores[DISK])
        note_trouble(cache, error);
    else
        fail(error, ERROR_IO, NULL, "there is no cache folder");
    return memory_store(cache);
}

void cache_put(Cache *cache, const Entry *entry, Origin origin) {
    Error error = {0};
    if (cache->stores[DISK] && store_put(cache->stores[DISK], entry, origin, &error)) {
        recover(cache);
        return;
    }
    CacheStore *memory = after_disk_failed(cache, &error);
    if ((memory && store_put(memory, entry, origin, &error)) || cache->said_no_memory)
        return;
    cache->notice(
        "a kernel fits neither on the disk nor in memory; such kernels are served without being kept");
    cache->said_no_memory = true;
}

bool cache_put_tuning(Cache *cache, const Tuning *tuning, Error *error) {
    Key request = request_key(tuning->request), key = tuning_key(&request, tuning);
    Bytes item = {0};
    tuning_encode(tuning, &item);
    bool on_disk = cache->stores[DISK] && store_put_tuning(cache->stores[DISK], &key, &item, error);
    // An older one in memory would hide the one on disk, so it is replaced too.
    CacheStore *memory = !on_disk            ? after_disk_failed(cache, error)
                         : cache->has_strays ? cache->stores[MEMORY]
                                             : NULL;
    bool in_memory = memory && store_put_tuning(memory, &key, &item, &(Error){0});
    bytes_free(&item);
    if (!on_disk)
        return fail(error, ERROR_IO, NULL, "the plan %s: %s",
                    in_memory ? "holds only until this daemon stops" : "is not recorded", error->message);
    recover(cache);
    return cache_sync(cache, error);
}

bool cache_import(Cache *cache, const Bundle *bundle, Error *error) {
    size_t damaged = bundle_check(bundle);
    if (damaged)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                    "the bundle is damaged: %zu of its items fail their checksums", damaged);
    // Never into memory: an import that the next restart forgets would only seem to have worked.
    if (!cache->stores[DISK])
        return fail(error, ERROR_IO, NULL, "there is no cache on disk to import into: %s",
                    cache_stats(cache).trouble.message);
    if (cache->has_strays)
        recover(cache); // first, or older plans in memory would replace the bundle's
    bool imported = store_import(cache->stores[DISK], bundle, error);
    malloc_trim(0); // the transaction held every page that it wrote
    return imported ? cache_sync(cache, error)
                    : fail(error, error->code, NULL, "nothing was imported: %s", error->message);
}

bool cache_verify(Cache *cache, AuditCounts *counts, Error *error) {
    *counts = (AuditCounts){.checked = bundle_count(&cache->base, TABLE_RECORD) +
                                       bundle_count(&cache->base, TABLE_TUNING),
                            .damaged = cache->base.count ? bundle_check(&cache->base) : 0};
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            audit_verify(cache->stores[i], counts);
    return counts->damaged || cache_is_readable(cache, error);
}

bool cache_prune(Cache *cache, const Pruning *pruning, size_t *removed, Error *error) {
    *removed = 0;
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i] && !audit_prune(cache->stores[i], pruning, removed, error))
            return false;
    return true;
}
