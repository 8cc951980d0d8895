// An LMDB file that any number of processes share, any of which may be killed or paused at any moment.
//
// Readers share nothing but the file (see txn_read()). Writers hold the
// folder's lock one at a time, and each such tenure opens the file anew. So a tenure writes to whatever is at
// the path by then, and no state in LMDB's lock file outlives a tenure: not a dead process's mutex, and not a
// process id, which two containers may share.
//
// The file is set aside only during a tenure, when no one else is changing it, and only if LMDB then finds
// it broken or crashes on it.
#ifndef WEFT_CACHE_DB_H
#define WEFT_CACHE_DB_H

#include "cache/notice.h"
#include "cache/txn.h"
#include "protocol/base/error.h"

typedef struct Db Db;

typedef struct {
    const char *folder;    // NULL for a file in memory
    size_t limit;          // of the file's size
    bool limit_is_default; // then a larger one that another daemon was given for this folder holds
    Notice *notice;
} DbOptions;

// It touches nothing yet. NULL if there can be no file in memory.
Db *db_new(const DbOptions *options);
void db_free(Db *db);

// ---- From any thread ----

// Runs `read` until it has had a sound snapshot. False if there is no file, or it cannot be read.
bool db_read(Db *db, TxnRead *read, void *context);

// Makes reads see the file that is at the path now. True if that is another than before.
bool db_refresh(Db *db);

// Fails if there is a file, and it cannot be opened.
bool db_is_readable(Db *db, Error *error);

bool db_is_suspect(const Db *db); // a read has met damage, which the next tenure will look into
size_t db_limit(const Db *db);
size_t db_file_bytes(const Db *db);
uint64_t db_damage_count(const Db *db); // damaged items met, and files set aside
uint64_t db_aside_count(const Db *db);

// What was committed survives the process. This makes it survive the machine.
void db_sync(Db *db);

// ---- From one thread at a time ----

// Begins a tenure, in which the file may grow to `overdraft` bytes past its limit.
bool db_lock(Db *db, int patience_ms, size_t overdraft, Error *error);

// False if what the tenure wrote is gone, because the file was removed, replaced or set aside meanwhile.
bool db_unlock(Db *db);

// During a tenure. db_end() commits, and returns the status.
Txn db_begin(Db *db);
int db_end(Db *db, Txn *txn);

// Rewrites the file without its free pages. It is the last thing in its tenure.
bool db_compact(Db *db, Error *error);

#endif
