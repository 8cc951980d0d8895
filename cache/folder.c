#include "cache/folder.h"

#include "cache/item.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

// The format is in a file of its own, so that a newer cache is known without opening it, and no flipped bit
// in the data can pass for one.
#define FORMAT_FILE "format"
#define FORMAT_PREFIX "weft cache format "
#define LIMIT_FILE "limit"
#define LIMIT_PREFIX "weft cache size "
#define WRITER_LOCK_FILE "writer.lock"
#define LMDB_LOCK_FILE "lock.mdb"
#define NEW_FILE "compact.mdb"
#define RESERVE_FILE "reserve"

enum { FORMAT = 1, LMDB_LOCK_SIZE = 8192, PAUSE_MS = 1 };

// For the pages that the first few removals copy. Later ones reuse those that these have freed.
enum { RESERVE_SIZE = 512 << 10 };

static const uint32_t NETWORK_TYPES[] = {
    0x6969,     // NFS
    0x517B,     // SMB
    0xFE534D42, // SMB2
    0xFF534D42, // CIFS
    0x0BD00BD0, // Lustre
    0x47504653, // GPFS
    0x19830326, // BeeGFS
    0x00C36400, // Ceph
    0xAAD7AAEA, // PanFS
    0x18031977, // Weka
    0x5346414F, // AFS
    0x6B414653, // kAFS
    0x01021997, // 9P
    0x01161970, // GFS2
    0x7461636F, // OCFS2
    0x65735546, // FUSE, which is sshfs, Gluster or an object store more often than not
};

bool folder_is_on_network(const char *path) {
    char copy[PATH_MAX], *existing = copy;
    snprintf(copy, sizeof copy, "%s", path);
    struct statfs status;
    while (statfs(existing, &status) != 0) {
        if (errno != ENOENT || strlen(existing) <= 1)
            return false;
        existing = dirname(existing);
    }
    for (size_t i = 0; i < sizeof NETWORK_TYPES / sizeof *NETWORK_TYPES; i++)
        if ((uint32_t)status.f_type == NETWORK_TYPES[i])
            return true;
    return false;
}

bool folder_local_stand_in(const char *wanted, char path[PATH_MAX], Error *error) {
    char name[KEY_TEXT_SIZE];
    Key hash = key_of_bytes(wanted, strlen(wanted));
    key_to_text(&hash, name);
    const char *roots[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    fail(error, ERROR_IO, NULL, "no temporary folder is on a local file system");
    for (size_t i = 0; i < sizeof roots / sizeof *roots; i++) {
        if (!roots[i] || roots[i][0] != '/' || strlen(roots[i]) > PATH_MAX - 64 ||
            folder_is_on_network(roots[i]))
            continue;
        int length = snprintf(path, PATH_MAX, "%s/weft-%u", roots[i], geteuid());
        if (paths_private_folder(path, error)) {
            snprintf(path + length, (size_t)(PATH_MAX - length), "/cache-%.12s", name);
            return true;
        }
    }
    return false;
}

// The number after `prefix` in a small file; 0 if there is none.
static size_t read_number(int folder, const char *name, const char *prefix) {
    char text[64] = "";
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    bool named = read(fd, text, sizeof text - 1) > 0 && strncmp(text, prefix, strlen(prefix)) == 0;
    close(fd);
    return named ? strtoull(text + strlen(prefix), NULL, 10) : 0;
}

static void write_number(int folder, const char *name, int flags, const char *prefix, size_t number) {
    int fd = openat(folder, name, flags | O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd < 0)
        return;
    if (dprintf(fd, "%s%zu\n", prefix, number) < 0)
        unlinkat(folder, name, 0);
    close(fd);
}

size_t folder_limit(const FolderLock *lock) {
    return read_number(lock->folder, LIMIT_FILE, LIMIT_PREFIX);
}

void folder_note_limit(const FolderLock *lock, size_t limit) {
    if (folder_limit(lock) != limit)
        write_number(lock->folder, LIMIT_FILE, O_TRUNC, LIMIT_PREFIX, limit);
}

static bool check_format(int folder, const char *path, Error *error) {
    size_t format = read_number(folder, FORMAT_FILE, FORMAT_PREFIX);
    if (!format)
        write_number(folder, FORMAT_FILE, O_EXCL, FORMAT_PREFIX, FORMAT);
    return format <= FORMAT ||
           fail(error, ERROR_IO, NULL,
                "the cache in %s has format %zu, which is newer than weft %s reads (%d), so it is left "
                "untouched",
                path, format, WEFT_RELEASE, FORMAT);
}

// The folder may be open to the user's group, so its files are checked too.
static bool check_file(int folder, const char *path, const char *name, Error *error) {
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return true;
    if (status.st_uid != geteuid() || !S_ISREG(status.st_mode))
        return fail(error, ERROR_ACCESS, NULL, "%s/%s is refused: it is not a plain file of this user", path,
                    name);
    if (status.st_mode & 077)
        fchmodat(folder, name, status.st_mode & 0700, 0);
    return true;
}

static bool open_folder(const char *path, int *folder, Error *error) {
    if (!paths_private_folder(path, error))
        return false;
    *folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*folder < 0)
        return fail(error, ERROR_IO, NULL, "cannot open %s: %s", path, strerror(errno));
    if (check_format(*folder, path, error) && check_file(*folder, path, FOLDER_DATA, error) &&
        check_file(*folder, path, LMDB_LOCK_FILE, error))
        return true;
    close(*folder);
    return false;
}

bool folder_check(const char *path, Error *error) {
    int folder = -1;
    if (!open_folder(path, &folder, error))
        return false;
    close(folder);
    return true;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

// The first release locks the folder itself, and keeps the file open, for as long as it runs. It shares
// LMDB's own locks, so it is safe to write beside it, but it would not notice if the file were replaced.
static bool has_first_release(int folder) {
    if (flock(folder, LOCK_SH | LOCK_NB) != 0)
        return errno == EWOULDBLOCK;
    flock(folder, LOCK_UN);
    return false;
}

// The kernel refuses a read lease on a file that anyone has open for writing, as `cp` has during a restore.
static bool is_open_for_writing(int folder) {
    int fd = openat(folder, FOLDER_DATA, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    fcntl(fd, F_SETSIG, SIGURG); // the lease's holder is told of other opens, and SIGIO would end it
    bool refused = fcntl(fd, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    close(fd);
    return refused;
}

static bool has_other_writer(int folder) {
    if (has_first_release(folder)) // it is replacing the file while this one is there
        return faccessat(folder, NEW_FILE, F_OK, 0) == 0;
    return is_open_for_writing(folder);
}

// Makes a file that holds `size` bytes of the disk.
static int hold_room(int folder, const char *name, off_t size) {
    int fd = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return errno;
    struct stat status;
    int cause = fstat(fd, &status) == 0 && status.st_blocks * 512 >= size ? 0 : posix_fallocate(fd, 0, size);
    close(fd);
    return cause;
}

static bool cannot_write(const char *path, int cause, Error *error) {
    if (cause == EACCES || cause == EROFS)
        return fail(error, ERROR_IO, NULL, "the cache folder %s is read-only", path);
    return fail(error, ERROR_IO, NULL, "cannot write to the cache in %s: %s", path, strerror(cause));
}

static bool try_lock(const char *path, bool frees_room, FolderLock *lock, Error *error) {
    if (faccessat(lock->folder, ".", W_OK, AT_EACCESS) != 0)
        return cannot_write(path, errno, error);
    lock->lock = openat(lock->folder, WRITER_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock->lock < 0)
        return cannot_write(path, errno, error);
    if (flock(lock->lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? fail(error, ERROR_BUSY, NULL,
                          "another daemon is writing to the cache in %s, or was paused while it did", path)
                   : cannot_write(path, errno, error);
    if (has_other_writer(lock->folder))
        return fail(error, ERROR_BUSY, NULL, "another program has %s/" FOLDER_DATA " open for writing", path);
    unlinkat(lock->folder, NEW_FILE, 0); // what a killed daemon left
    if (frees_room)
        unlinkat(lock->folder, RESERVE_FILE, 0);
    // LMDB maps its lock file, and on a full disk would die of SIGBUS when it first touched a page.
    int cause = hold_room(lock->folder, LMDB_LOCK_FILE, LMDB_LOCK_SIZE);
    if (cause)
        return cannot_write(path, cause, error);
    if (!frees_room)
        hold_room(lock->folder, RESERVE_FILE, RESERVE_SIZE);
    fstatat(lock->folder, FOLDER_DATA, &lock->data, 0);
    return true;
}

// It counts its pauses rather than the time, of which any amount may pass while this process is stopped.
bool folder_lock(const char *path, TenureTerms terms, FolderLock *lock, Error *error) {
    for (int waited_ms = 0;;) {
        *lock = (FolderLock){.lock = -1};
        if (!open_folder(path, &lock->folder, error))
            return false;
        if (try_lock(path, terms.frees_room, lock, error))
            return true;
        folder_unlock(lock);
        if (error->code != ERROR_BUSY || waited_ms >= terms.patience_ms)
            return false;
        int pause_ms = PAUSE_MS + waited_ms / 100;
        poll(NULL, 0, pause_ms);
        waited_ms += pause_ms;
    }
}

void folder_unlock(FolderLock *lock) {
    if (lock->lock >= 0) {
        flock(lock->lock, LOCK_UN); // a worker that is being started may have a copy of the descriptor
        close(lock->lock);
    }
    close(lock->folder);
}

bool folder_is_current(const FolderLock *lock, const char *path) {
    struct stat now;
    return stat(path, &now) == 0 && is_same_file(&now, &lock->data);
}

static bool holds_same_file(const FolderLock *lock, struct stat *now) {
    return fstatat(lock->folder, FOLDER_DATA, now, 0) == 0 && is_same_file(now, &lock->data);
}

// Only three are kept, or a failing disk would fill with them.
bool folder_set_aside(const FolderLock *lock) {
    int folder = lock->folder;
    struct stat now;
    if (!holds_same_file(lock, &now))
        return false;
    renameat(folder, FOLDER_DATA ".damaged-2", folder, FOLDER_DATA ".damaged-3");
    renameat(folder, FOLDER_ASIDE, folder, FOLDER_DATA ".damaged-2");
    if (renameat(folder, FOLDER_DATA, folder, FOLDER_ASIDE) != 0)
        return false;
    unlinkat(folder, LMDB_LOCK_FILE, 0); // whoever else has it open has the old file
    return true;
}

int folder_replace(FolderLock *lock, int (*write)(int fd, void *context), void *context) {
    if (has_first_release(lock->folder))
        return EBUSY;
    struct stat before, after, written;
    if (!holds_same_file(lock, &before))
        return ESTALE;
    int fd = openat(lock->folder, NEW_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int cause = write(fd, context);
    if (!cause && (fdatasync(fd) != 0 || fstat(fd, &written) != 0))
        cause = errno;
    close(fd);
    if (has_first_release(lock->folder))
        cause = EBUSY;
    else if (!holds_same_file(lock, &after) || after.st_size != before.st_size ||
             memcmp(&after.st_ctim, &before.st_ctim, sizeof after.st_ctim) != 0)
        cause = ESTALE;
    if (!cause && renameat(lock->folder, NEW_FILE, lock->folder, FOLDER_DATA) != 0)
        cause = errno;
    if (cause) {
        unlinkat(lock->folder, NEW_FILE, 0);
        return cause;
    }
    unlinkat(lock->folder, LMDB_LOCK_FILE, 0);
    lock->data = written;
    fsync(lock->folder); // or a power cut could bring back the old file, without what is written from now on
    return 0;
}
