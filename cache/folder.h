// The folder that holds the cache's file. Any number of daemons use it, and an operator may remove it or
// restore a backup into it at any time. So nothing is remembered about it: each tenure as the writer finds it
// by its path, and checks it again.
#ifndef WEFT_CACHE_FOLDER_H
#define WEFT_CACHE_FOLDER_H

#include "protocol/wire/paths.h"

#include <sys/stat.h>

#define FOLDER_DATA "data.mdb"
#define FOLDER_ASIDE FOLDER_DATA ".damaged-1"

// Whether `path`, or its nearest parent that exists, is on a network file system, where LMDB is not safe.
bool folder_is_on_network(const char *path);

// Creates a private folder on this node that stands in for `wanted`, the same one each time.
bool folder_local_stand_in(const char *wanted, char path[PATH_MAX], Error *error);

// Creates the folder if need be, and checks its owner, its files and its format.
bool folder_check(const char *path, Error *error);

// One daemon's tenure as the writer. The kernel ends it if the daemon dies.
typedef struct {
    int folder, lock;
    struct stat data; // of the file that is being written; zeroed if there is none yet
} FolderLock;

typedef struct {
    int patience_ms;  // for the lock
    size_t overdraft; // how far the file may grow past its limit
    bool frees_room;  // which itself takes a little, so it may use the folder's reserve
} TenureTerms;

// Checks the folder, and waits for other daemons' tenures and for any other program that is writing the
// file. ERROR_BUSY when the patience runs out.
bool folder_lock(const char *path, TenureTerms terms, FolderLock *lock, Error *error);
void folder_unlock(FolderLock *lock);

// Whether `path` is still the file that is being written.
bool folder_is_current(const FolderLock *lock, const char *path);

// Renames the file to FOLDER_ASIDE, unless it has been replaced. Safe in a signal handler.
bool folder_set_aside(const FolderLock *lock);

// Replaces the file with what `write` puts into a new one. That returns 0 or an error number, as this does:
// EBUSY if the first release has the file open, and ESTALE if someone has changed it meanwhile.
int folder_replace(FolderLock *lock, int (*write)(int fd, void *context), void *context);

// The size limit that a daemon was last given for this folder; 0 if none was.
size_t folder_limit(const FolderLock *lock);
void folder_note_limit(const FolderLock *lock, size_t limit);

#endif
