#include "cache/txn.h"

#include "cache/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdatomic.h>
#include <string.h>

enum { LARGEST_UNWRITTEN_END = 64 << 20 };

static const char *const TABLE_NAMES[TABLE_COUNT] = {"records", "code", "tunings", "uses", "links"};

// No error number is among them: those come of the machine, and say nothing of the file.
bool lmdb_is_damage(int status) {
    switch (status) {
    case MDB_PAGE_NOTFOUND:
    case MDB_CORRUPTED:
    case MDB_INVALID:
    case MDB_CURSOR_FULL:
    case MDB_PAGE_FULL:
    case MDB_INCOMPATIBLE:
    case MDB_BAD_TXN:
    case MDB_BAD_VALSIZE:
    case MDB_BAD_DBI: return true;
    default: return false;
    }
}

const char *lmdb_describe(int status) {
    return status == LMDB_FULL ? "the cache's size limit leaves no room" : mdb_strerror(status);
}

static bool step(Txn *txn, int status) {
    if (!status || status == MDB_NOTFOUND || txn->status)
        return status == 0;
    if (status == MDB_MAP_FULL)
        txn->status = LMDB_FULL;
    else
        txn->status = status == MDB_MAP_RESIZED ? LMDB_GROWN : status;
    return false;
}

static MDB_envinfo latest(const DbFile *file) {
    MDB_envinfo info = {0};
    mdb_env_info(file->env, &info);
    return info;
}

Txn txn_begin(const DbFile *file) {
    Txn txn = {.file = file};
    // A program that has LMDB's lock file open may know an earlier file of this name, and its numbering.
    if (step(&txn, mdb_txn_begin(file->env, NULL, 0, &txn.inner)) &&
        mdb_txn_id(txn.inner) != latest(file).me_last_txnid + 1)
        txn.status = EBUSY;
    return txn;
}

int txn_end(Txn *txn) {
    if (!txn->status)
        step(txn, mdb_txn_commit(txn->inner));
    else if (txn->inner)
        mdb_txn_abort(txn->inner);
    bytes_free(&txn->scanned);
    return txn->status;
}

static void close_cursor(Txn *txn) {
    if (txn->cursor)
        mdb_cursor_close(txn->cursor);
    txn->cursor = NULL;
}

typedef struct {
    Txn txn;
    TxnRead *read;
    void *context;
    size_t snapshot;
    bool overtaken;
} SnapshotRead;

static void run_read(void *context) {
    SnapshotRead *reading = context;
    Txn *txn = &reading->txn;
    latest(txn->file); // if the file has been emptied, this faults before LMDB has allocated anything
    if (!step(txn, mdb_txn_begin(txn->file->env, NULL, MDB_RDONLY, &txn->inner)))
        return;
    reading->snapshot = mdb_txn_id(txn->inner);
    reading->read(txn, reading->context);
}

// A writer leaves the pages of the last two commits alone.
static void check_snapshot(void *context) {
    SnapshotRead *reading = context;
    atomic_thread_fence(memory_order_acquire);
    reading->overtaken = latest(reading->txn.file).me_last_txnid - reading->snapshot > 1;
}

int txn_read(const DbFile *file, TxnRead *read, void *context, size_t *damaged_items) {
    SnapshotRead reading = {.txn = {.file = file}, .read = read, .context = context};
    if (!trap_read(run_read, &reading))
        reading.txn.status = MDB_CORRUPTED;
    close_cursor(&reading.txn);
    bytes_free(&reading.txn.scanned);
    if (!reading.txn.inner)
        return reading.txn.status;
    mdb_txn_abort(reading.txn.inner);
    if (!trap_read(check_snapshot, &reading))
        return MDB_CORRUPTED;
    *damaged_items = reading.txn.damaged_items;
    return reading.overtaken ? LMDB_OVERTAKEN : reading.txn.status;
}

static void on_assertion(MDB_env *env, const char *message) {
    (void)env, (void)message;
    trap_spring();
}

// Only a file with no table at all is new: one that lacks some has been damaged. The caller aborts `*txn`.
static int open_tables(DbFile *file, bool writes, MDB_txn **txn) {
    MDB_stat root;
    int status = mdb_txn_begin(file->env, NULL, writes ? 0 : MDB_RDONLY, txn);
    if (status)
        return status;
    mdb_env_stat(file->env, &root);
    bool is_new = root.ms_entries == 0;
    status = is_new && !writes ? ENOENT : 0;
    for (CacheTable table = 0; table < TABLE_COUNT && !status; table++)
        status = mdb_dbi_open(*txn, TABLE_NAMES[table], is_new ? MDB_CREATE : 0, &file->tables[table]);
    if (status)
        return status == MDB_NOTFOUND ? MDB_CORRUPTED : status;
    status = mdb_txn_commit(*txn);
    *txn = NULL;
    return status;
}

// A sound file may end a little early, where its last pages are free.
static int check_length(DbFile *file) {
    int fd;
    MDB_stat root;
    mdb_env_stat(file->env, &root);
    size_t claimed = (latest(file).me_last_pgno + 1) * root.ms_psize;
    if (mdb_env_get_fd(file->env, &fd) != 0 || fstat(fd, &file->status) != 0)
        return errno;
    fcntl(fd, F_SETFD, FD_CLOEXEC); // which LMDB leaves out
    size_t size = (size_t)file->status.st_size;
    file->ends_early = size < claimed;
    return claimed > 2 * size + LARGEST_UNWRITTEN_END ? MDB_CORRUPTED : 0;
}

typedef struct {
    DbFile *file;
    const char *path;
    DbAccess access;
    size_t map_size;
    int status;
    MDB_txn *txn;
} Opening;

static void run_open(void *context) {
    static const unsigned FLAGS[] = {
        [DB_READ] = MDB_RDONLY | MDB_NOLOCK | MDB_NOSUBDIR,
        [DB_WRITE_SHARED] = MDB_NOSYNC,
        [DB_WRITE_PRIVATE] = MDB_NOSYNC | MDB_NOLOCK | MDB_NOSUBDIR,
    };
    Opening *opening = context;
    DbFile *file = opening->file;
    int status = mdb_env_create(&file->env);
    if (!status) { // these cannot fail before the open
        mdb_env_set_assert(file->env, on_assertion);
        mdb_env_set_maxdbs(file->env, TABLE_COUNT);
        mdb_env_set_mapsize(file->env, opening->map_size);
        status =
            mdb_env_open(file->env, opening->path, FLAGS[opening->access] | MDB_NOTLS | MDB_NORDAHEAD, 0600);
    }
    if (!status)
        status = check_length(file);
    opening->status = status ? status : open_tables(file, opening->access != DB_READ, &opening->txn);
}

int lmdb_open(DbFile *file, const char *path, DbAccess access, size_t map_size) {
    *file = (DbFile){0};
    Opening opening = {file, path, access, map_size, MDB_CORRUPTED, NULL};
    if (access == DB_READ)
        trap_read(run_open, &opening);
    else
        run_open(&opening);
    if (opening.txn)
        mdb_txn_abort(opening.txn);
    if (opening.status)
        lmdb_close(file);
    return opening.status;
}

void lmdb_close(DbFile *file) {
    if (file->env)
        mdb_env_close(file->env);
    file->env = NULL;
}

int lmdb_copy(int fd, void *file) {
    return mdb_env_copyfd2(((DbFile *)file)->env, fd, MDB_CP_COMPACT);
}

static MDB_val value_of_key(const Key *key) {
    return (MDB_val){KEY_SIZE, (void *)key->bytes};
}

// The seal is checked on a copy, so what is served is what was checked.
static bool copy_out(Txn *txn, CacheTable table, const Key *key, const MDB_val *value, Bytes *item) {
    if (value->mv_size <= MAX_ITEM_SIZE + SEAL_SIZE)
        bytes_append(item, value->mv_data, value->mv_size);
    if (item_unseal(table, key, item))
        return true;
    txn->damaged_items++;
    return false;
}

ItemState txn_get(Txn *txn, CacheTable table, const Key *key, Bytes *item) {
    MDB_val name = value_of_key(key), value;
    if (txn->status || !step(txn, mdb_get(txn->inner, txn->file->tables[table], &name, &value)))
        return ITEM_ABSENT;
    return copy_out(txn, table, key, &value, item) ? ITEM_WHOLE : ITEM_DAMAGED;
}

void txn_put(Txn *txn, CacheTable table, const Key *key, const Bytes *item) {
    if (txn->status)
        return;
    Bytes sealed = {0};
    item_seal(table, key, item, &sealed);
    MDB_val name = value_of_key(key), value = {sealed.size, sealed.data};
    int status = mdb_put(txn->inner, txn->file->tables[table], &name, &value, 0);
    step(txn, status == MDB_NOTFOUND ? MDB_CORRUPTED : status);
    bytes_free(&sealed);
}

void txn_delete(Txn *txn, CacheTable table, const Key *key) {
    MDB_val name = value_of_key(key);
    if (!txn->status)
        step(txn, mdb_del(txn->inner, txn->file->tables[table], &name, NULL));
}

// Keys that go backwards would make a scan endless, so they count as a broken file.
static bool move_cursor(Txn *txn, MDB_cursor_op move, Key *key, MDB_val *value) {
    MDB_val name = value_of_key(key);
    if (!step(txn, mdb_cursor_get(txn->cursor, &name, value, move)))
        return false;
    if (name.mv_size != KEY_SIZE || key_compare(name.mv_data, key) < 0)
        return step(txn, MDB_CORRUPTED);
    memmove(key->bytes, name.mv_data, KEY_SIZE);
    return true;
}

static MDB_stat table_stat(Txn *txn, CacheTable table) {
    MDB_stat stat = {0};
    if (!txn->status)
        step(txn, mdb_stat(txn->inner, txn->file->tables[table], &stat));
    return stat;
}

// The first use of a table reads pages, and may fault. That must not be after the cursor is allocated.
static bool open_cursor(Txn *txn, CacheTable table) {
    table_stat(txn, table);
    return !txn->status && step(txn, mdb_cursor_open(txn->inner, txn->file->tables[table], &txn->cursor));
}

bool txn_seek(Txn *txn, CacheTable table, Key *key) {
    MDB_val value;
    bool found = open_cursor(txn, table) && move_cursor(txn, MDB_SET_RANGE, key, &value);
    close_cursor(txn);
    return found;
}

void txn_scan(Txn *txn, CacheTable table, void (*visit)(void *context, const Key *key, const Bytes *item),
              void *context) {
    MDB_val value;
    if (!open_cursor(txn, table))
        return;
    for (Key key = {{0}}; move_cursor(txn, MDB_NEXT, &key, &value);) {
        bytes_free(&txn->scanned);
        copy_out(txn, table, &key, &value, &txn->scanned);
        visit(context, &key, &txn->scanned);
        if (!key_advance(&key))
            break;
    }
    close_cursor(txn);
}

size_t txn_count(Txn *txn, CacheTable table) {
    return table_stat(txn, table).ms_entries;
}

size_t txn_used_bytes(Txn *txn) {
    size_t bytes = 0;
    for (CacheTable table = 0; table < TABLE_COUNT; table++) {
        MDB_stat stat = table_stat(txn, table);
        bytes += (stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) * stat.ms_psize;
    }
    MDB_envinfo info;
    if (!txn->status && step(txn, mdb_env_info(txn->file->env, &info)) && bytes > info.me_mapsize)
        step(txn, MDB_CORRUPTED); // or else everything would be evicted, again and again
    return txn->status ? 0 : bytes;
}
