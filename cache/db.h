// An LMDB file that any number of processes share, any of which may be killed or paused at any moment.
//
// Readers share nothing but the file (see txn_read()). Writers hold the
// folder's lock one at a time, and each such tenure opens the file anew. So a tenure writes to whatever is at
// the path by then, and no state in LMDB's lock file outlives a tenure: not a dead process's mutex, and not a
// process id, which two containers may share.
//
// The file is set aside only if LMDB finds it broken in two tenures running, or crashes on it in two. The
// first may have overlapped a restore, whose end the second has waited for.
#ifndef WEFT_CACHE_DB_H
#define WEFT_CACHE_DB_H

#include "cache/folder.h"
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

// Makes reads see the file that is at the path now.
void db_refresh(Db *db);

// Fails if there is a file, and it cannot be opened.
bool db_is_readable(Db *db, Error *error);

bool db_is_suspect(const Db *db); // a read has met damage, which the next tenure will look into
bool db_looks_broken(Db *db);     // if it is suspect, looks into that now, and changes nothing
uint64_t db_failed_reads(const Db *db);
size_t db_limit(const Db *db);
size_t db_file_bytes(const Db *db);
uint64_t db_damage_count(const Db *db); // damaged items met, and files set aside
uint64_t db_aside_count(const Db *db);

// What was committed survives the process. This makes it survive the machine.
bool db_sync(Db *db, Error *error);

// ---- From one thread at a time ----

// Begins a tenure.
bool db_lock(Db *db, TenureTerms terms, Error *error);

// False if the writing must be done again, because the file was removed, replaced or found broken meanwhile.
bool db_unlock(Db *db);

// During a tenure. db_end() commits, and returns the status.
Txn db_begin(Db *db);
int db_end(Db *db, Txn *txn);

// Whether a transaction that ended with `status` is worth another try, because the disk was full and the
// free pages have just been given back to it. Only in a tenure that frees room, and once between commits.
bool db_make_room(Db *db, int status);

// Rewrites the file without its free pages, or, if need be, does as db_make_room(). It is the last thing in
// its tenure.
bool db_compact(Db *db, Error *error);

#endif
