#include "protocol/wire/paths.h"

#include "protocol/wire/wire.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

// An empty variable counts as unset.
static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool foreign(const char *path, const struct stat *status, Error *error) {
    return fail(error, ERROR_ACCESS, NULL, "%s is refused: it is owned by user %u, not by this user (%u)",
                path, status->st_uid, geteuid());
}

static bool is_trusted(const struct stat *status) {
    return status->st_uid == 0 || status->st_uid == geteuid();
}

bool paths_check_socket(const char *path, Error *error) {
    size_t length = strlen(path);
    if (length >= SOCKET_PATH_SIZE)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL,
                    "the socket path is too long (%zu bytes, and the limit is %d); set WEFT_SOCKET to a "
                    "shorter one: %s",
                    length, SOCKET_PATH_SIZE - 1, path);
    char folder[SOCKET_PATH_SIZE] = ".";
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(folder, sizeof folder, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    // Root's folders, such as /tmp, are fine. A link is checked as well as what it leads to.
    struct stat status;
    if (lstat(folder, &status) != 0)
        return true;
    if (is_trusted(&status) && S_ISLNK(status.st_mode) && stat(folder, &status) != 0)
        return true;
    return is_trusted(&status) || foreign(folder, &status, error);
}

// `su` and `sudo -E` keep another user's XDG_RUNTIME_DIR, and batch jobs one that does not exist.
static const char *runtime_folder(void) {
    const char *folder = variable("XDG_RUNTIME_DIR");
    struct stat status;
    bool usable = folder && folder[0] == '/' && stat(folder, &status) == 0 && status.st_uid == geteuid();
    return usable ? folder : NULL;
}

bool paths_socket(char path[SOCKET_PATH_SIZE], Error *error) {
    char usual[PATH_MAX];
    const char *chosen = variable("WEFT_SOCKET");
    if (!chosen) {
        const char *runtime = runtime_folder();
        if (runtime)
            snprintf(usual, sizeof usual, "%s/weft/weftd.sock", runtime);
        else
            snprintf(usual, sizeof usual, "/tmp/weft-%u/weftd.sock", geteuid());
        chosen = usual;
    }
    if (!paths_check_socket(chosen, error))
        return false;
    memcpy(path, chosen, strlen(chosen) + 1);
    return true;
}

bool paths_cache(char path[PATH_MAX], Error *error) {
    const char *start = variable("WEFT_CACHE_DIR"), *rest = "";
    if (!start) {
        start = variable("XDG_CACHE_HOME");
        rest = "/weft";
    }
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!start) {
        start = variable("HOME");
        if (!start && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user) == 0 && user)
            start = user->pw_dir;
        rest = "/.cache/weft";
    }
    if (!start)
        return fail(error, ERROR_IO, NULL, "there is no home folder for the cache; set WEFT_CACHE_DIR");
    if (snprintf(path, PATH_MAX, "%s%s", start, rest) >= PATH_MAX)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "the cache folder's path is too long");
    return true;
}

bool paths_make_folder(const char *folder, Error *error) {
    char part[PATH_MAX];
    size_t length = strlen(folder);
    if (length >= sizeof part)
        return fail(error, ERROR_INVALID_ARGUMENT, NULL, "a folder's path is too long: %s", folder);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && folder[end] != '/')
            continue;
        memcpy(part, folder, end);
        part[end] = '\0';
        if (access(part, F_OK) != 0 && mkdir(part, 0700) != 0 && errno != EEXIST)
            return fail(error, ERROR_IO, NULL, "cannot create the folder %s: %s", part, strerror(errno));
    }
    return true;
}

bool paths_private_folder(const char *folder, Error *error) {
    struct stat link, status;
    if (!paths_make_folder(folder, error))
        return false;
    if (lstat(folder, &link) != 0 || stat(folder, &status) != 0)
        return fail(error, ERROR_IO, NULL, "cannot reach %s: %s", folder, strerror(errno));
    if (!S_ISDIR(status.st_mode))
        return fail(error, ERROR_IO, NULL, "%s is not a folder", folder);
    if (link.st_uid != geteuid() && link.st_uid != 0)
        return foreign(folder, &link, error);
    if (status.st_uid != geteuid())
        return foreign(folder, &status, error);
    if (status.st_mode & S_IWOTH)
        return fail(error, ERROR_ACCESS, NULL, "%s is refused: every user can write to it", folder);
    return true;
}

bool paths_check_peer(int fd, pid_t *pid, Error *error) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return fail(error, ERROR_ACCESS, NULL, "cannot tell who is on the socket: %s", strerror(errno));
    if (peer.uid != geteuid())
        return fail(error, ERROR_ACCESS, NULL,
                    "the other end of the socket is refused: it belongs to user %u, not to this user (%u)",
                    peer.uid, geteuid());
    if (pid)
        *pid = peer.pid;
    return true;
}

static bool connect_by(int fd, const char *path, int64_t deadline, Error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, path, strlen(path));
    while (connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        int cause = errno;
        if (cause == EACCES || cause == EPERM)
            return fail(error, ERROR_ACCESS, NULL, "cannot connect to %s: %s", path, strerror(cause));
        if (cause != EAGAIN && cause != EINTR)
            return fail(error, ERROR_NO_DAEMON, NULL, "no daemon answers on %s: %s", path, strerror(cause));
        if (wire_now() >= deadline)
            return fail(error, ERROR_TIMEOUT, NULL, "the daemon on %s accepts no connections", path);
        if (!wire_pause(2, error)) // the backlog is full, and there is no event for room in it
            return false;
    }
    return true;
}

bool paths_connect(const char *path, int64_t deadline, int *fd, Error *error) {
    if (!paths_check_socket(path, error))
        return false;
    int fresh = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fresh < 0)
        return fail(error, ERROR_IO, NULL, "cannot make a socket: %s", strerror(errno));
    if (!connect_by(fresh, path, deadline, error) || !paths_check_peer(fresh, NULL, error)) {
        close(fresh);
        return false;
    }
    *fd = fresh;
    return true;
}
