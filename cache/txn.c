#include "cache/txn.h"

#include "cache/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_UNWRITTEN_END = 64 << 20, FREE_LIST = 0, META_PAGES = 2 };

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

bool lmdb_lacks_room(int status) {
    return status == ENOSPC || status == EDQUOT || status == EFBIG || status == EIO; // a short write is EIO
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

// For calls that look up only what a sound file has.
static int must_be_found(int status) {
    return status == MDB_NOTFOUND ? MDB_CORRUPTED : status;
}

static MDB_envinfo latest(const DbFile *file) {
    MDB_envinfo info = {0};
    mdb_env_info(file->env, &info);
    return info;
}

static bool follows_latest(const Txn *txn) {
    return mdb_txn_id(txn->inner) == latest(txn->file).me_last_txnid + 1;
}

Txn txn_begin(const DbFile *file) {
    Txn txn = {.file = file};
    // A program that has LMDB's lock file open may know an earlier file of this name, and its numbering.
    if (step(&txn, mdb_txn_begin(file->env, NULL, 0, &txn.inner)) && !follows_latest(&txn)) {
        mdb_txn_abort(txn.inner);
        txn = (Txn){.status = EBUSY};
    }
    return txn;
}

int txn_end(Txn *txn) {
    if (txn->inner && !follows_latest(txn)) // a backup has been copied over the file
        txn->status = LMDB_OVERTAKEN;
    if (!txn->status)
        step(txn, must_be_found(mdb_txn_commit(txn->inner)));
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
    const DbFile *file;
    size_t commit;
    bool overtaken;
} Snapshot;

// Commit N + 1 frees pages of snapshot N, and a writer reuses only what was freed before the latest commit.
// So those pages are left alone until N + 2 is there.
static void check_snapshot(void *context) {
    Snapshot *snapshot = context;
    atomic_thread_fence(memory_order_acquire);
    snapshot->overtaken = latest(snapshot->file).me_last_txnid - snapshot->commit > 1;
}

// What a read that ended with `status` counts as.
static int judge_read(Snapshot *snapshot, int status) {
    if (!trap_read(check_snapshot, snapshot))
        return MDB_CORRUPTED;
    return snapshot->overtaken ? LMDB_OVERTAKEN : status;
}

typedef struct {
    Txn txn;
    TxnRead *read;
    void *context;
    Snapshot snapshot;
} SnapshotRead;

static void run_read(void *context) {
    SnapshotRead *reading = context;
    Txn *txn = &reading->txn;
    latest(txn->file); // if the file has been emptied, this faults before LMDB has allocated anything
    if (!step(txn, mdb_txn_begin(txn->file->env, NULL, MDB_RDONLY, &txn->inner)))
        return;
    reading->snapshot = (Snapshot){txn->file, .commit = mdb_txn_id(txn->inner)};
    reading->read(txn, reading->context);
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
    *damaged_items = reading.txn.damaged_items;
    return reading.txn.is_proved ? 0 : judge_read(&reading.snapshot, reading.txn.status);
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
        return must_be_found(status);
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
    Snapshot snapshot; // no later than the one in which the tables were looked up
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
    if (!status) {
        opening->snapshot = (Snapshot){file, .commit = latest(file).me_last_txnid};
        status = check_length(file);
    }
    if (!status)
        status = open_tables(file, opening->access != DB_READ, &opening->txn);
    opening->status = status == MDB_MAP_RESIZED ? LMDB_GROWN : status;
}

int lmdb_open(DbFile *file, const char *path, DbAccess access, size_t map_size) {
    *file = (DbFile){0};
    Opening opening = {file, path, access, map_size, .status = MDB_CORRUPTED};
    if (access == DB_READ)
        trap_read(run_open, &opening);
    else
        run_open(&opening);
    if (opening.txn)
        mdb_txn_abort(opening.txn);
    if (access == DB_READ && opening.snapshot.file)
        opening.status = judge_read(&opening.snapshot, opening.status);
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

// A record of the free list is a count, and then that many page numbers in falling order.
static int punch_pages(int fd, size_t page_size, const MDB_val *record) {
    Bytes copy = {0}; // which is aligned
    bytes_append(&copy, record->mv_data, record->mv_size);
    const size_t *pages = (const size_t *)copy.data;
    int status = copy.size >= sizeof *pages && pages[0] < copy.size / sizeof *pages ? 0 : MDB_CORRUPTED;
    for (size_t i = 1, run = 1; !status && i <= pages[0]; i++, run++) {
        if (i < pages[0] && pages[i + 1] == pages[i] - 1)
            continue;
        if (pages[i] < META_PAGES)
            status = MDB_CORRUPTED;
        else if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(pages[i] * page_size),
                           (off_t)(run * page_size)) != 0)
            status = errno;
        run = 0;
    }
    bytes_free(&copy);
    return status;
}

// Only the pages that the next commit could overwrite, so readers need no other check than for that.
int lmdb_punch_free_pages(const DbFile *file) {
    int fd;
    MDB_stat root;
    mdb_env_stat(file->env, &root);
    // An older commit may be all that is on the disk.
    if (mdb_env_get_fd(file->env, &fd) != 0 || fdatasync(fd) != 0)
        return errno;
    Txn txn = {.file = file};
    if (!step(&txn, mdb_txn_begin(file->env, NULL, MDB_RDONLY, &txn.inner)))
        return txn.status;
    if (latest(file).me_numreaders > 1) // another program, such as mdb_copy, may hold any snapshot
        txn.status = EBUSY;
    step(&txn, mdb_cursor_open(txn.inner, FREE_LIST, &txn.cursor));
    for (MDB_val name, record;
         !txn.status && step(&txn, mdb_cursor_get(txn.cursor, &name, &record, MDB_NEXT));) {
        size_t freed_by;
        memcpy(&freed_by, name.mv_data, sizeof freed_by);
        if (freed_by < mdb_txn_id(txn.inner))
            txn.status = punch_pages(fd, root.ms_psize, &record);
    }
    close_cursor(&txn);
    mdb_txn_abort(txn.inner);
    return txn.status;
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
    step(txn, must_be_found(mdb_put(txn->inner, txn->file->tables[table], &name, &value, 0)));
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
