#include "cache/db.h"

#include "cache/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <lmdb.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOCK_FILE_SIZE = 8192, SHRINKING_ROOM = 16 << 20, KEPT_ASIDE = 3 };

static const char *const TABLE_NAMES[TABLE_COUNT] = {"records", "code", "tunings", "uses", "links"};

struct Db {
    char *folder, *data_path, *lock_path, *copy_path;
    Markers markers;
    DbMode mode;
    size_t limit;
    Notice *notice;
    pthread_rwlock_t swap; // held for writing only while `env` is replaced
    MDB_env *env;          // NULL if it could not be opened again
    MDB_dbi tables[TABLE_COUNT];
    atomic_bool broken;
    atomic_uint_fast64_t damage_count;
};

static char *path_in(const char *folder, const char *name) {
    char *path;
    return must(asprintf(&path, "%s/%s", folder, name) < 0 ? NULL : path);
}

// Whether a failure is the machine's or ours, rather than a sign of a damaged file.
static bool blames_file(int status) {
    switch (status) {
    case 0:
    case DB_FULL:
    case MDB_TXN_FULL:
    case MDB_READERS_FULL:
    case EACCES:
    case EPERM:
    case EROFS:
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EIO: // LMDB's name for a short write, which a full disk causes
    case EMFILE:
    case ENFILE:
    case ENOENT:
    case ENOLCK:
    case EBADF: return false;
    default: return true;
    }
}

const char *db_describe(int status) {
    return status == DB_FULL ? "the cache's size limit leaves no room" : mdb_strerror(status);
}

static bool step(Txn *txn, int status) {
    if (status && status != MDB_NOTFOUND && !txn->status)
        txn->status = status == MDB_MAP_FULL ? DB_FULL : status;
    return status == 0;
}

// Nothing is written beside a read-only file: the restart itself carries the mark.
static const char *marker_of(const Db *db) {
    return db->mode == DB_WRITABLE ? db->markers.crashed : db->mode == DB_READ_ONLY ? "" : NULL;
}

Txn db_begin(Db *db, bool writes) {
    if (writes && db->mode == DB_WRITABLE) // reading changes no page, and so overruns none
        guard_watch(&db->markers);
    pthread_rwlock_rdlock(&db->swap);
    Txn txn = {.db = db, .writes = writes, .outer_marker = guard_enter(marker_of(db))};
    if (!db->env)
        txn.status = EBADF;
    else
        step(&txn,
             db->broken ? MDB_CORRUPTED : mdb_txn_begin(db->env, NULL, writes ? 0 : MDB_RDONLY, &txn.inner));
    return txn;
}

int db_end(Txn *txn) {
    if (txn->writes && !txn->status)
        step(txn, mdb_txn_commit(txn->inner));
    else if (txn->inner)
        mdb_txn_abort(txn->inner);
    if (blames_file(txn->status))
        txn->db->broken = true;
    guard_leave(txn->outer_marker);
    pthread_rwlock_unlock(&txn->db->swap);
    return txn->status;
}

static MDB_val value_of_key(const Key *key) {
    return (MDB_val){KEY_SIZE, (void *)key->bytes};
}

// The seal is checked on a copy, so what is served is what was checked.
static bool copy_out(Txn *txn, Table table, const Key *key, const MDB_val *value, Bytes *item) {
    if (value->mv_size <= MAX_ITEM_SIZE + SEAL_SIZE)
        bytes_append(item, value->mv_data, value->mv_size);
    if (item_unseal(table, key, item))
        return true;
    txn->db->damage_count++;
    return false;
}

ItemState db_get(Txn *txn, Table table, const Key *key, Bytes *item) {
    MDB_val name = value_of_key(key), value;
    if (txn->status || !step(txn, mdb_get(txn->inner, txn->db->tables[table], &name, &value)))
        return ITEM_ABSENT;
    return copy_out(txn, table, key, &value, item) ? ITEM_WHOLE : ITEM_DAMAGED;
}

void db_put(Txn *txn, Table table, const Key *key, const Bytes *item) {
    if (txn->status)
        return;
    Bytes sealed = {0};
    item_seal(table, key, item, &sealed);
    MDB_val name = value_of_key(key), value = {sealed.size, sealed.data};
    int status = mdb_put(txn->inner, txn->db->tables[table], &name, &value, 0);
    step(txn, status == MDB_NOTFOUND ? MDB_CORRUPTED : status);
    bytes_free(&sealed);
}

void db_delete(Txn *txn, Table table, const Key *key) {
    MDB_val name = value_of_key(key);
    if (!txn->status)
        step(txn, mdb_del(txn->inner, txn->db->tables[table], &name, NULL));
}

// Keys that go backwards would make a scan endless, so they count as a broken file.
static bool move_cursor(Txn *txn, MDB_cursor *cursor, MDB_cursor_op move, Key *key, MDB_val *value) {
    MDB_val name = value_of_key(key);
    if (!step(txn, mdb_cursor_get(cursor, &name, value, move)))
        return false;
    if (name.mv_size != KEY_SIZE || key_compare(name.mv_data, key) < 0)
        return step(txn, MDB_CORRUPTED);
    memmove(key->bytes, name.mv_data, KEY_SIZE);
    return true;
}

static bool open_cursor(Txn *txn, Table table, MDB_cursor **cursor) {
    return !txn->status && step(txn, mdb_cursor_open(txn->inner, txn->db->tables[table], cursor));
}

bool db_seek(Txn *txn, Table table, Key *key) {
    MDB_cursor *cursor;
    MDB_val value;
    if (!open_cursor(txn, table, &cursor))
        return false;
    bool found = move_cursor(txn, cursor, MDB_SET_RANGE, key, &value);
    mdb_cursor_close(cursor);
    return found;
}

void db_scan(Txn *txn, Table table, void (*visit)(void *context, const Key *key, const Bytes *item),
             void *context) {
    MDB_cursor *cursor;
    MDB_val value;
    if (!open_cursor(txn, table, &cursor))
        return;
    for (Key key = {{0}}; move_cursor(txn, cursor, MDB_NEXT, &key, &value);) {
        Bytes item = {0};
        copy_out(txn, table, &key, &value, &item);
        visit(context, &key, &item);
        bytes_free(&item);
        if (!key_advance(&key))
            break;
    }
    mdb_cursor_close(cursor);
}

static MDB_stat table_stat(Txn *txn, Table table) {
    MDB_stat stat = {0};
    if (!txn->status)
        step(txn, mdb_stat(txn->inner, txn->db->tables[table], &stat));
    return stat;
}

size_t db_count(Txn *txn, Table table) {
    return table_stat(txn, table).ms_entries;
}

size_t db_used_bytes(Txn *txn) {
    size_t bytes = 0;
    for (Table table = 0; table < TABLE_COUNT; table++) {
        MDB_stat stat = table_stat(txn, table);
        bytes += (stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) * stat.ms_psize;
    }
    MDB_envinfo info;
    if (!txn->status && step(txn, mdb_env_info(txn->db->env, &info)) && bytes > info.me_mapsize)
        step(txn, MDB_CORRUPTED); // or else everything would be evicted, again and again
    return txn->status ? 0 : bytes;
}

size_t db_file_bytes(const Db *db) {
    struct stat status;
    return stat(db->data_path, &status) == 0 ? (size_t)status.st_size : 0;
}

uint64_t db_damage_count(const Db *db) {
    return db->damage_count;
}

void db_sync(Db *db) {
    // Through a descriptor of its own, so that a slow disk holds no lock that a hit could wait for.
    int fd = db->mode == DB_WRITABLE ? open(db->data_path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        fdatasync(fd);
        close(fd);
    }
}

// LMDB maps its lock file, and on a full disk would die of SIGBUS when it first touched a page.
static int reserve_lock_file(const Db *db) {
    int fd = open(db->lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return errno;
    int status = posix_fallocate(fd, 0, LOCK_FILE_SIZE);
    close(fd);
    return status;
}

static int open_tables(Db *db) {
    bool read_only = db->mode == DB_READ_ONLY;
    MDB_txn *txn;
    int status = mdb_txn_begin(db->env, NULL, read_only ? MDB_RDONLY : 0, &txn);
    if (status)
        return status;
    // Only a file with no table at all is new: one that lacks some has been damaged.
    MDB_stat stat;
    status = mdb_env_stat(db->env, &stat);
    unsigned flags = !read_only && stat.ms_entries == 0 ? MDB_CREATE : 0;
    for (Table table = 0; table < TABLE_COUNT && !status; table++)
        status = mdb_dbi_open(txn, TABLE_NAMES[table], flags, &db->tables[table]);
    if (!status)
        return mdb_txn_commit(txn);
    mdb_txn_abort(txn);
    return status;
}

// LMDB leaves its data file's descriptor open across exec, where it would reach the compilers.
static void close_on_exec(MDB_env *env) {
    int fd;
    if (mdb_env_get_fd(env, &fd) == 0)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
}

static void close_env(Db *db) {
    const char *outer = guard_enter(marker_of(db));
    if (db->env)
        mdb_env_close(db->env);
    db->env = NULL;
    guard_leave(outer);
}

static int open_env(Db *db) {
    bool read_only = db->mode == DB_READ_ONLY;
    unsigned flags = MDB_NOTLS | MDB_NORDAHEAD | (read_only ? MDB_RDONLY | MDB_NOLOCK : MDB_NOSYNC);
    // A file from a larger limit needs room in which to delete.
    size_t size = db_file_bytes(db), map_size = size > db->limit ? size + SHRINKING_ROOM : db->limit;
    // A crash on a new file is not the file's fault, and marking it would restart the daemon for ever.
    const char *outer = guard_enter(size ? marker_of(db) : NULL);
    int status = read_only ? 0 : reserve_lock_file(db);
    status = status ? status : mdb_env_create(&db->env);
    status = status ? status : mdb_env_set_maxdbs(db->env, TABLE_COUNT);
    status = status ? status : mdb_env_set_mapsize(db->env, map_size);
    status = status ? status : mdb_env_open(db->env, db->folder, flags, 0600);
    status = status ? status : open_tables(db);
    guard_leave(outer);
    if (status)
        close_env(db);
    else
        close_on_exec(db->env);
    if (status && !size && !read_only)
        unlink(db->data_path); // a start that a full disk cut short must not look like damage
    return status;
}

// The newest is data.mdb.damaged-1. Only so many are kept, or a failing disk would fill with them.
static bool set_aside(Db *db, const char *why) {
    char newer[PATH_MAX + 32], older[PATH_MAX + 32];
    for (int age = KEPT_ASIDE - 1; age >= 1; age--) {
        snprintf(newer, sizeof newer, "%s.damaged-%d", db->data_path, age);
        snprintf(older, sizeof older, "%s.damaged-%d", db->data_path, age + 1);
        rename(newer, older);
    }
    if (rename(db->data_path, newer) == 0)
        db->notice("the cache's file is damaged (%s): it is set aside as %s, and an empty cache begun", why,
                   newer);
    else if (errno != ENOENT)
        return false;
    unlink(db->markers.suspect);
    unlink(db->markers.crashed);
    db->damage_count++;
    db->broken = false;
    return true;
}

static void ignore_item(void *context, const Key *key, const Bytes *item) {
    (void)context, (void)key, (void)item;
}

// A sound file may end early, where its last pages are free. Reading all of it tells which kind this is,
// and if that crashes, it does so before any client is served.
static void probe_if_short(Db *db) {
    Txn txn = db_begin(db, false);
    MDB_envinfo info;
    if (!txn.status && mdb_env_info(db->env, &info) == 0 &&
        db_file_bytes(db) <= info.me_last_pgno * table_stat(&txn, TABLE_RECORD).ms_psize)
        for (Table table = 0; table < TABLE_COUNT; table++)
            db_scan(&txn, table, ignore_item, NULL);
    db_end(&txn);
}

Db *db_open(const char *folder, DbMode mode, size_t limit, Notice *notice, Error *error) {
    Db *db = NEW(Db);
    db->folder = must(strdup(folder));
    db->data_path = path_in(folder, "data.mdb");
    db->lock_path = path_in(folder, "lock.mdb");
    db->markers = (Markers){.suspect = path_in(folder, "suspect"), .crashed = path_in(folder, "crashed")};
    db->copy_path = path_in(folder, "compact.mdb");
    db->mode = mode;
    db->limit = limit;
    db->notice = notice;
    pthread_rwlock_init(&db->swap, NULL);

    bool marked = mode != DB_IN_MEMORY && (guard_has_restarted() || access(db->markers.crashed, F_OK) == 0);
    const char *why_marked =
        access(db->markers.suspect, F_OK) == 0 ? "the daemon crashed on it twice" : "LMDB crashed on it";
    if (mode == DB_WRITABLE) {
        unlink(db->copy_path);
        marked = marked && !set_aside(db, why_marked);
    }
    int status = marked ? MDB_CORRUPTED : open_env(db);
    if (mode == DB_WRITABLE && !marked && blames_file(status) && db_file_bytes(db) &&
        set_aside(db, db_describe(status)))
        status = open_env(db);
    if (mode == DB_IN_MEMORY) {
        unlink(db->data_path);
        unlink(db->lock_path);
    }
    if (status) {
        fail(error, ERROR_IO, NULL, "cannot open the cache in %s: %s", folder,
             marked ? why_marked : db_describe(status));
        db_close(db);
        return NULL;
    }
    if (mode == DB_WRITABLE)
        probe_if_short(db);
    return db;
}

void db_close(Db *db) {
    close_env(db);
    if (db->mode == DB_WRITABLE) { // a run that ends well clears the file of suspicion
        guard_watch(NULL);
        unlink(db->markers.suspect);
    }
    pthread_rwlock_destroy(&db->swap);
    free(db->folder);
    free(db->data_path);
    free(db->lock_path);
    free(db->markers.suspect);
    free(db->markers.crashed);
    free(db->copy_path);
    free(db);
}

bool db_repair(Db *db) {
    if (db->mode != DB_WRITABLE || (db->env && !db->broken))
        return false;
    pthread_rwlock_wrlock(&db->swap);
    close_env(db);
    bool opened = (!db->broken || set_aside(db, "its pages do not fit together")) && open_env(db) == 0;
    pthread_rwlock_unlock(&db->swap);
    return opened;
}

void db_compact(Db *db) {
    if (db->mode != DB_WRITABLE || !db->env || db->broken)
        return;
    int fd = open(db->copy_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return;
    const char *outer = guard_enter(marker_of(db));
    bool copied = mdb_env_copyfd2(db->env, fd, MDB_CP_COMPACT) == 0 && fdatasync(fd) == 0;
    guard_leave(outer);
    close(fd);
    if (copied) {
        pthread_rwlock_wrlock(&db->swap);
        close_env(db);
        rename(db->copy_path, db->data_path);
        open_env(db);
        pthread_rwlock_unlock(&db->swap);
    }
    unlink(db->copy_path);
}
