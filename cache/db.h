// Sealed items in an LMDB file, which may be damaged in any way. This is the only code that calls LMDB.
//
// Any thread may read. One thread at a time may write or call the functions at the end. A commit goes to the
// operating system but waits for no disk, so it survives the process; db_sync() makes it survive the machine.
#ifndef WEFT_CACHE_DB_H
#define WEFT_CACHE_DB_H

#include "cache/item.h"
#include "cache/notice.h"
#include "protocol/base/error.h"

typedef struct Db Db;

typedef enum {
    DB_WRITABLE,
    DB_READ_ONLY,
    DB_IN_MEMORY, // its files are unlinked as soon as they are open
} DbMode;

// The caller has `folder` to itself. An unusable or marked file is set aside there, and a fresh one begun.
// The file does not grow past `limit`.
Db *db_open(const char *folder, DbMode mode, size_t limit, Notice *notice, Error *error);
void db_close(Db *db);

// After its first failure a transaction's calls do nothing, and db_end() reports it.
typedef struct {
    Db *db;
    struct MDB_txn *inner;
    const char *outer_marker;
    bool writes;
    int status;
} Txn;

Txn db_begin(Db *db, bool writes);

// Commits. The result is 0, DB_FULL, or another code for db_describe().
int db_end(Txn *txn);
enum { DB_FULL = -1 };
const char *db_describe(int status);

typedef enum { ITEM_ABSENT, ITEM_DAMAGED, ITEM_WHOLE } ItemState;

// `item` is empty beforehand, and stays so unless the result is ITEM_WHOLE.
ItemState db_get(Txn *txn, Table table, const Key *key, Bytes *item);
void db_put(Txn *txn, Table table, const Key *key, const Bytes *item);
void db_delete(Txn *txn, Table table, const Key *key);

// Moves `key` to the first that is not below it. False if there is none.
bool db_seek(Txn *txn, Table table, Key *key);

// Visits every item in order. A damaged one is empty.
void db_scan(Txn *txn, Table table, void (*visit)(void *context, const Key *key, const Bytes *item),
             void *context);

size_t db_count(Txn *txn, Table table);
size_t db_used_bytes(Txn *txn); // in pages that hold items
size_t db_file_bytes(const Db *db);
uint64_t db_damage_count(const Db *db); // damaged items met, and files set aside
void db_sync(Db *db);                   // from any thread

// If a transaction has found the file's structure broken, sets it aside and returns true.
bool db_repair(Db *db);

// Rewrites the file without its free pages.
void db_compact(Db *db);

#endif
