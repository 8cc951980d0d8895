// Preloaded into a daemon, it plays an operator or a disk with the worst timing. Files in $STAND_IN_FOLDER
// steer it:
//
//   at-put, at-copy   a shell script, run once just before an entry is committed, or a smaller file renamed
//   fail-sync         nothing reaches the disk while this exists
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

enum { SEALED_USE_SIZE = 33 }; // an entry's use is the last of its items to be put

static int is_there(const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%s", getenv("STAND_IN_FOLDER"), name);
    return access(path, F_OK) == 0;
}

static void run_once(const char *name) {
    char path[PATH_MAX], command[2 * PATH_MAX + 16];
    if (!is_there(name, path))
        return;
    snprintf(command, sizeof command, "sh %s && rm %s", path, path);
    if (system(command) != 0)
        _exit(1);
}

int mdb_put(MDB_txn *txn, MDB_dbi dbi, MDB_val *key, MDB_val *data, unsigned flags) {
    int status = REAL(mdb_put)(txn, dbi, key, data, flags);
    if (data->mv_size == SEALED_USE_SIZE)
        run_once("at-put");
    return status;
}

int mdb_env_copyfd2(MDB_env *env, mdb_filehandle_t fd, unsigned flags) {
    int status = REAL(mdb_env_copyfd2)(env, fd, flags);
    run_once("at-copy");
    return status;
}

int fdatasync(int fd) {
    char path[PATH_MAX];
    if (!is_there("fail-sync", path))
        return REAL(fdatasync)(fd);
    errno = EIO;
    return -1;
}
