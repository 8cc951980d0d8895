#include "cache/db.h"

#include "cache/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_READS = 32, SPARE_ROOM = 16 << 20 };
enum { MOST_OPENINGS = 3 }; // two that find the file broken, and one of the next

struct Db {
    DbOptions options;
    char *path;
    int memory; // the file, if there is no folder
    atomic_size_t limit;
    atomic_bool suspect;
    atomic_uint_fast64_t damage_count, aside_count, failed_reads;

    pthread_rwlock_t swap; // held for writing only while `reader` is replaced
    DbFile reader;
    struct stat unreadable; // the file that last failed to open, and
    int why_unreadable;     // why

    FolderLock lock;
    DbFile writer;
    bool has_written;
    bool is_cramped; // the address space has no room for a map of the whole limit
    int mishap;      // the status that has ended this tenure's writing: damage or LMDB_OVERTAKEN; else 0
    bool frees_room, has_made_room; // this tenure; since its last commit
    bool was_broken;                // in the last tenure
};

Db *db_new(const DbOptions *options) {
    int memory = options->folder ? -1 : memfd_create("weft-cache", MFD_CLOEXEC);
    if (!options->folder && memory < 0)
        return NULL;
    Db *db = NEW(Db);
    db->options = *options;
    db->memory = memory;
    db->limit = options->limit;
    db->why_unreadable = ENOENT;
    int length = options->folder ? asprintf(&db->path, "%s/" FOLDER_DATA, options->folder)
                                 : asprintf(&db->path, "/proc/self/fd/%d", memory);
    must(length < 0 ? NULL : db->path);
    pthread_rwlock_init(&db->swap, NULL);
    return db;
}

void db_free(Db *db) {
    lmdb_close(&db->reader);
    if (db->memory >= 0)
        close(db->memory);
    pthread_rwlock_destroy(&db->swap);
    free(db->path);
    free(db);
}

static bool is_passing(int status) {
    return status == LMDB_OVERTAKEN || status == LMDB_GROWN;
}

// The map is little larger than the file, which suits a process with a limit on its address space.
static int open_reader(Db *db, struct stat *now) {
    Error error;
    if (stat(db->path, now) != 0 || (db->options.folder && !folder_check(db->options.folder, &error)))
        return ENOENT;
    return lmdb_open(&db->reader, db->path, DB_READ, (size_t)(now->st_size + now->st_size / 4) + SPARE_ROOM);
}

static void reopen_reader(Db *db) {
    struct stat now = {0};
    pthread_rwlock_wrlock(&db->swap);
    lmdb_close(&db->reader);
    int status = LMDB_OVERTAKEN;
    for (int tries = 0; tries < MOST_READS && is_passing(status); tries++)
        status = open_reader(db, &now);
    db->unreadable = now;
    db->why_unreadable = status;
    if (lmdb_is_damage(status) || (!status && db->reader.ends_early))
        db->suspect = true;
    pthread_rwlock_unlock(&db->swap);
}

static bool reader_is_current(const Db *db) {
    struct stat now = {0};
    stat(db->path, &now);
    const struct stat *known = db->reader.env ? &db->reader.status : &db->unreadable;
    if (now.st_ino != known->st_ino || now.st_dev != known->st_dev)
        return false;
    if (db->reader.env || !now.st_ino)
        return true;
    // Only damage lasts, and only while the file stays as it is.
    return lmdb_is_damage(db->why_unreadable) &&
           memcmp(&now.st_ctim, &known->st_ctim, sizeof now.st_ctim) == 0;
}

void db_refresh(Db *db) {
    pthread_rwlock_rdlock(&db->swap);
    bool is_current = reader_is_current(db);
    pthread_rwlock_unlock(&db->swap);
    if (!is_current)
        reopen_reader(db);
}

static bool cannot_open(const Db *db, int status, Error *error) {
    return fail(error, ERROR_IO, NULL,
                "cannot open %s (%s), so it is left as it is; remove it to begin an empty cache", db->path,
                lmdb_describe(status));
}

static int read_status(Db *db, TxnRead *read, void *context) {
    int status = LMDB_OVERTAKEN;
    size_t damaged_items = 0;
    for (int tries = 0; tries < MOST_READS && is_passing(status); tries++) {
        if (status == LMDB_GROWN)
            reopen_reader(db);
        pthread_rwlock_rdlock(&db->swap);
        status = db->reader.env ? txn_read(&db->reader, read, context, &damaged_items) : db->why_unreadable;
        pthread_rwlock_unlock(&db->swap);
    }
    if (!status && damaged_items)
        db->damage_count += damaged_items;
    if (status && status != ENOENT)
        db->failed_reads++;
    if (status && lmdb_is_damage(status))
        db->suspect = true;
    return status;
}

bool db_read(Db *db, TxnRead *read, void *context) {
    return read_status(db, read, context) == 0;
}

static void read_nothing(Txn *txn, void *context) {
    (void)txn, (void)context;
}

bool db_is_readable(Db *db, Error *error) {
    if (!db_file_bytes(db))
        return true;
    if (!folder_check(db->options.folder, error))
        return false;
    int status = read_status(db, read_nothing, NULL);
    return !status || status == ENOENT || cannot_open(db, status, error);
}

bool db_is_suspect(const Db *db) {
    return db->suspect;
}

uint64_t db_failed_reads(const Db *db) {
    return db->failed_reads;
}

size_t db_limit(const Db *db) {
    return db->limit;
}

size_t db_file_bytes(const Db *db) {
    struct stat status;
    return stat(db->path, &status) == 0 ? (size_t)status.st_size : 0;
}

uint64_t db_damage_count(const Db *db) {
    return db->damage_count + db->aside_count;
}

uint64_t db_aside_count(const Db *db) {
    return db->aside_count;
}

bool db_sync(Db *db, Error *error) {
    // Through a descriptor of its own, so that a slow disk holds no lock that a hit could wait for.
    int fd = db->options.folder ? open(db->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    bool synced =
        !db->options.folder || (fd >= 0 && fdatasync(fd) == 0) ||
        fail(error, ERROR_IO, NULL, "%s may not have reached the disk: %s", db->path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return synced;
}

static void ignore_item(void *context, const Key *key, const Bytes *item) {
    (void)context, (void)key, (void)item;
}

static void read_everything(Txn *txn, void *context) {
    for (CacheTable table = 0; table < TABLE_COUNT; table++)
        txn_scan(txn, table, ignore_item, context);
    txn_used_bytes(txn);
}

// Returns the status that shows damage, or 0.
static int examine(Db *db) {
    reopen_reader(db);
    int status = read_status(db, read_everything, NULL);
    db->suspect = lmdb_is_damage(status);
    return lmdb_is_damage(status) ? status : 0;
}

bool db_looks_broken(Db *db) {
    return db->suspect && examine(db);
}

static void settle_limit(Db *db) {
    if (!db->options.limit_is_default) {
        folder_note_limit(&db->lock, db->options.limit);
        return;
    }
    size_t given = folder_limit(&db->lock);
    db->limit = given > db->options.limit ? given : db->options.limit;
}

static int open_writer(Db *db, size_t overdraft) {
    size_t size = (size_t)db->lock.data.st_size;
    // A file from a larger limit needs room in which to delete.
    size_t map_size = (size > db->limit ? size + SPARE_ROOM : db->limit) + overdraft;
    size_t least = size + SPARE_ROOM + overdraft;
    trap_writes(size ? &db->lock : NULL); // a crash on a new file is not the file's fault
    int status = lmdb_open(&db->writer, db->options.folder, DB_WRITE_SHARED, map_size);
    db->is_cramped = status == ENOMEM && least < map_size;
    if (db->is_cramped)
        status = lmdb_open(&db->writer, db->options.folder, DB_WRITE_SHARED, least);
    if (!status)
        db->lock.data = db->writer.status;
    else if (!size)
        unlink(db->path); // a start that a full disk cut short must not look like damage
    return status;
}

static bool open_tenure(Db *db, size_t overdraft, Error *error) {
    settle_limit(db);
    db_refresh(db);
    db->mishap = db->suspect ? examine(db) : 0;
    int status = db->mishap ? db->mishap : open_writer(db, overdraft);
    // A reader opens the same file in the same way, but for the lock file.
    if (!db->mishap && lmdb_is_damage(status) && !(db->mishap = examine(db)))
        return fail(error, ERROR_IO, NULL, "another program holds %s/lock.mdb, which LMDB cannot use (%s)",
                    db->options.folder, lmdb_describe(status));
    if (status && db->lock.data.st_size)
        return cannot_open(db, status, error);
    return !status || fail(error, ERROR_IO, NULL, "cannot create %s: %s", db->path, lmdb_describe(status));
}

bool db_lock(Db *db, TenureTerms terms, Error *error) {
    db->mishap = 0;
    db->frees_room = terms.frees_room && db->options.folder;
    db->has_made_room = false;
    if (!db->options.folder) {
        int status = lmdb_open(&db->writer, db->path, DB_WRITE_PRIVATE, db->limit + terms.overdraft);
        return !status ||
               fail(error, ERROR_IO, NULL, "cannot keep a cache in memory: %s", lmdb_describe(status));
    }
    for (int tries = 0; tries < MOST_OPENINGS && folder_lock(db->options.folder, terms, &db->lock, error);
         tries++) {
        if (open_tenure(db, terms.overdraft, error))
            return true;
        db_unlock(db);
        if (!db->mishap)
            return false;
    }
    db_refresh(db);
    return false;
}

static void judge_file(Db *db) {
    bool is_broken = lmdb_is_damage(db->mishap);
    if (is_broken && db->was_broken && folder_set_aside(&db->lock)) {
        db->options.notice("the cache's file is damaged (%s): it is set aside as %s/" FOLDER_ASIDE
                           ", and an empty cache begun",
                           lmdb_describe(db->mishap), db->options.folder);
        db->aside_count++;
        db->suspect = is_broken = false;
    }
    db->was_broken = is_broken;
}

bool db_unlock(Db *db) {
    bool was_open = db->writer.env;
    lmdb_close(&db->writer);
    trap_writes(NULL);
    bool is_kept = true;
    if (db->options.folder) {
        judge_file(db);
        is_kept = !db->mishap && folder_is_current(&db->lock, db->path);
        folder_unlock(&db->lock);
    }
    // An overlay, as in a container, copies the file when it is first opened for writing. The copy has the
    // same inode number, but an earlier map still shows the original.
    if (was_open && !db->has_written)
        reopen_reader(db);
    db->has_written |= was_open;
    db_refresh(db);
    return is_kept;
}

Txn db_begin(Db *db) {
    return db->mishap ? (Txn){.status = db->mishap} : txn_begin(&db->writer);
}

int db_end(Db *db, Txn *txn) {
    int status = txn_end(txn);
    if (lmdb_is_damage(status) || status == LMDB_OVERTAKEN)
        db->mishap = status;
    db->has_made_room &= status != 0;
    return status == LMDB_FULL && db->is_cramped ? ENOMEM : status;
}

bool db_make_room(Db *db, int status) {
    if (!lmdb_lacks_room(status) || !db->frees_room || db->has_made_room)
        return false;
    return db->has_made_room = lmdb_punch_free_pages(&db->writer) == 0;
}

bool db_compact(Db *db, Error *error) {
    int status = db->options.folder && !db->mishap ? folder_replace(&db->lock, lmdb_copy, &db->writer) : 0;
    if (db_make_room(db, status)) {
        status = folder_replace(&db->lock, lmdb_copy, &db->writer);
        status = status == ENOSPC || status == EDQUOT ? 0 : status; // the holes are as good
    }
    if (status == ESTALE)
        db->mishap = LMDB_OVERTAKEN;
    if (status == EBUSY)
        return fail(error, ERROR_BUSY, NULL,
                    "a daemon of an older release has the file open; stop that one first");
    return !status || fail(error, ERROR_IO, NULL, "%s", lmdb_describe(status));
}
