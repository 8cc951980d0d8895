// Transactions on sealed items in an LMDB file, which may be damaged in any way. This is the only code that
// calls LMDB. A status is 0, an error number, one of LMDB's codes, or one of those below.
#ifndef WEFT_CACHE_TXN_H
#define WEFT_CACHE_TXN_H

#include "cache/item.h"

#include <sys/stat.h>

enum {
    LMDB_FULL = -1,      // the map is
    LMDB_GROWN = -2,     // past the map of this reader, which must open it again
    LMDB_OVERTAKEN = -3, // what was read or written may have been overwritten meanwhile
};

bool lmdb_is_damage(int status);
bool lmdb_lacks_room(int status); // on the disk, as far as it can tell
const char *lmdb_describe(int status);

typedef struct {
    struct MDB_env *env; // NULL if it is not open
    unsigned tables[TABLE_COUNT];
    struct stat status; // when it was opened
    bool ends_early;
} DbFile;

typedef enum {
    DB_READ,          // `path` is the file
    DB_WRITE_SHARED,  // `path` is its folder, and LMDB's locks are used, for other programs' sake
    DB_WRITE_PRIVATE, // `path` is the file, which no other process has
} DbAccess;

int lmdb_open(DbFile *file, const char *path, DbAccess access, size_t map_size);
void lmdb_close(DbFile *file);

// Writes a DbFile without its free pages.
int lmdb_copy(int fd, void *file);

// Gives the free pages' room back to the file system, and needs none. Only the writer may, between commits.
int lmdb_punch_free_pages(const DbFile *file);

// After its first failure a transaction's calls do nothing.
typedef struct {
    const DbFile *file;
    struct MDB_txn *inner;
    int status;
    size_t damaged_items;
    bool is_proved; // a read sets it if what it has found is right from whatever snapshot it came
    // Held here, so that an abandoned read leaks neither.
    struct MDB_cursor *cursor;
    Bytes scanned;
} Txn;

// For writing. A commit goes to the operating system but waits for no disk.
Txn txn_begin(const DbFile *file);
int txn_end(Txn *txn);

// A read takes no lock and tells no writer, so nothing that another process does can make it wait. Instead
// its snapshot is checked afterwards. `read` may be abandoned at any call below, and what it has found counts
// only if the status is 0.
typedef void TxnRead(Txn *txn, void *context);
int txn_read(const DbFile *file, TxnRead *read, void *context, size_t *damaged_items);

typedef enum { ITEM_ABSENT, ITEM_DAMAGED, ITEM_WHOLE } ItemState;

// `item` is empty beforehand, and stays so unless the result is ITEM_WHOLE.
ItemState txn_get(Txn *txn, CacheTable table, const Key *key, Bytes *item);
void txn_put(Txn *txn, CacheTable table, const Key *key, const Bytes *item);
void txn_delete(Txn *txn, CacheTable table, const Key *key);

// Moves `key` to the first that is not below it. False if there is none.
bool txn_seek(Txn *txn, CacheTable table, Key *key);

// Visits every item in order. A damaged one is empty. `visit` must not use the transaction.
void txn_scan(Txn *txn, CacheTable table, void (*visit)(void *context, const Key *key, const Bytes *item),
              void *context);

size_t txn_count(Txn *txn, CacheTable table);
size_t txn_used_bytes(Txn *txn); // in pages that hold items

#endif
