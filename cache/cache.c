#include "cache/cache.h"

#include "cache/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY, DISK, STORE_COUNT };
enum { MEMORY_LIMIT = 32 << 20 }; // half of the /dev/shm that a container gets by default

struct Cache {
    Store *_Atomic stores[STORE_COUNT]; // NULL if absent; the one in memory is made when first needed
    Bundle base;                        // empty if absent
    char folder[PATH_MAX];
    int folder_lock;
    size_t limit;
    Notice *notice;
    pthread_mutex_t trouble_lock;
    Error trouble;
    bool said_unwritable, said_no_memory;
    atomic_bool said_base_damaged;
};

static void report(Cache *cache, const Error *why, const char *remedy) {
    pthread_mutex_lock(&cache->trouble_lock);
    fail(&cache->trouble, why->code, NULL, "%s; %s", why->message, remedy);
    cache->notice("%s", cache->trouble.message);
    pthread_mutex_unlock(&cache->trouble_lock);
}

static void report_unwritable(Cache *cache, const Error *why) {
    if (!cache->said_unwritable)
        report(cache, why, "new kernels are kept in memory");
    cache->said_unwritable = true;
}

static bool open_disk(Cache *cache, const char *wanted, Error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", wanted);
    if (folder_is_on_network(wanted)) {
        Error why, remedy;
        if (!folder_local_stand_in(wanted, path, error))
            return fail(error, ERROR_IO, NULL, "%s is on a network file system, and %s", wanted,
                        error->message);
        fail(&why, ERROR_IO, NULL, "%s is on a network file system", wanted);
        fail(&remedy, ERROR_IO, NULL, "this node's cache is in %s", path);
        report(cache, &why, remedy.message);
    }
    bool writable;
    if (!folder_claim(path, &cache->folder_lock, &writable, error))
        return false;
    cache->stores[DISK] =
        store_open(path, writable ? DB_WRITABLE : DB_READ_ONLY, cache->limit, cache->notice, error);
    if (cache->stores[DISK])
        memcpy(cache->folder, path, sizeof path);
    else if (!writable)
        return fail(error, ERROR_IO, NULL, "%s, and the folder is read-only", error->message);
    if (!writable)
        return fail(error, ERROR_IO, NULL, "the cache folder %s is read-only", path);
    return cache->stores[DISK];
}

static Store *memory_store(Cache *cache) {
    const char *roots[] = {"/dev/shm", getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp"};
    size_t limit = cache->limit < MEMORY_LIMIT ? cache->limit : MEMORY_LIMIT;
    for (size_t i = 0; !cache->stores[MEMORY] && i < sizeof roots / sizeof *roots; i++) {
        char path[PATH_MAX];
        Error error;
        if (!roots[i] || folder_is_on_network(roots[i]) ||
            snprintf(path, sizeof path, "%s/weft-XXXXXX", roots[i]) >= PATH_MAX || !mkdtemp(path))
            continue;
        cache->stores[MEMORY] = store_open(path, DB_IN_MEMORY, limit, cache->notice, &error);
        rmdir(path);
    }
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
    cache->base.fd = cache->folder_lock = -1;
    cache->limit = options->limit;
    cache->notice = options->notice;
    pthread_mutex_init(&cache->trouble_lock, NULL);
    if (options->base && !open_base(cache, options->base, error)) {
        cache_close(cache);
        return NULL;
    }
    Error why;
    if (options->folder && !open_disk(cache, options->folder, &why))
        report_unwritable(cache, &why);
    return cache;
}

void cache_close(Cache *cache) {
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            store_close(cache->stores[i]);
    if (cache->base.fd >= 0)
        bundle_close(&cache->base);
    if (cache->folder_lock >= 0)
        close(cache->folder_lock);
    pthread_mutex_destroy(&cache->trouble_lock);
    free(cache);
}

bool cache_get(Cache *cache, Table table, const Key *key, Bytes *item) {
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

Use cache_use(Cache *cache, const Key *key) {
    Use use = {0};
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

bool cache_next(Cache *cache, Cursor *cursor) {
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

CacheStats cache_stats(Cache *cache) {
    CacheStats stats = {.base_entries = bundle_count(&cache->base, TABLE_RECORD), .folder = cache->folder};
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            store_add_stats(cache->stores[i], &stats.stores);
    pthread_mutex_lock(&cache->trouble_lock);
    stats.trouble = cache->trouble;
    pthread_mutex_unlock(&cache->trouble_lock);
    return stats;
}

void cache_sync(Cache *cache) {
    if (cache->stores[DISK])
        store_sync(cache->stores[DISK]);
}

int cache_scratch_file(Cache *cache, Error *error) {
    int fd = open(cache->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0)
        fd = memfd_create("weft-import", MFD_CLOEXEC);
    if (fd < 0)
        fail(error, ERROR_IO, NULL, "cannot make a temporary file: %s", strerror(errno));
    return fd;
}

bool cache_flush(Cache *cache) {
    bool wrote = false;
    for (int i = 0; i < STORE_COUNT; i++)
        wrote |= cache->stores[i] && store_flush(cache->stores[i]);
    return wrote;
}

// The disk is tried again at each write, so the cache goes back to it when there is room.
static Store *after_disk_failed(Cache *cache, Error *error) {
    if (cache->stores[DISK]) {
        fail(error, ERROR_IO, NULL, "cannot write to the cache in %s, whose disk may be full: %s",
             cache->folder, error->message);
        report_unwritable(cache, error);
    } else {
        fail(error, ERROR_IO, NULL, "there is no cache folder, and no room in memory");
    }
    return memory_store(cache);
}

void cache_put(Cache *cache, const Entry *entry, Origin origin) {
    Error error;
    if (cache->stores[DISK] && store_put(cache->stores[DISK], entry, origin, &error))
        return;
    Store *memory = after_disk_failed(cache, &error);
    if ((memory && store_put(memory, entry, origin, &error)) || cache->said_no_memory)
        return;
    report(cache, &error, "such kernels are served without being kept");
    cache->said_no_memory = true;
}

bool cache_put_tuning(Cache *cache, const Tuning *tuning, Error *error) {
    Key request = request_key(tuning->request), key = tuning_key(&request, tuning);
    bool on_disk = cache->stores[DISK] && store_put_tuning(cache->stores[DISK], &key, tuning, error);
    // An older one in memory would hide the one on disk, so it is replaced too.
    Store *memory = on_disk ? cache->stores[MEMORY] : after_disk_failed(cache, error);
    return (memory && store_put_tuning(memory, &key, tuning, error)) || on_disk;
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
    return store_import(cache->stores[DISK], bundle, error) ||
           fail(error, error->code, NULL, "nothing was imported: %s", error->message);
}

Verdict cache_verify(Cache *cache) {
    Verdict verdict = {.checked = bundle_count(&cache->base, TABLE_RECORD) +
                                  bundle_count(&cache->base, TABLE_TUNING),
                       .damaged = cache->base.count ? bundle_check(&cache->base) : 0};
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            store_verify(cache->stores[i], &verdict);
    return verdict;
}

size_t cache_prune(Cache *cache, const Pruning *pruning) {
    size_t removed = 0;
    for (int i = 0; i < STORE_COUNT; i++)
        if (cache->stores[i])
            removed += store_prune(cache->stores[i], pruning);
    return removed;
}
