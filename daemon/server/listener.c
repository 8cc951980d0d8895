#include "daemon/server/listener.h"

#include "protocol/wire/paths.h"
#include "protocol/wire/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATIENCE_MS = 40000, PAUSE_MS = 5, BACKLOG = 4096 }; // more patience than a drain can take

bool listener_prepare(const char *path, Error *error) {
    char copy[SOCKET_PATH_SIZE];
    snprintf(copy, sizeof copy, "%s", path);
    return paths_check_socket(path, error) && paths_make_folder(dirname(copy), error) &&
           paths_check_socket(path, error); // someone else may have made the folder first
}

static bool open_lock(Listener *listener, Error *error) {
    char path[SOCKET_PATH_SIZE + 8];
    snprintf(path, sizeof path, "%s.lock", listener->path);
    struct stat status;
    listener->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock < 0 || fstat(listener->lock, &status) != 0)
        return fail(error, ERROR_IO, NULL, "cannot open %s: %s", path, strerror(errno));
    return status.st_uid == geteuid() ||
           fail(error, ERROR_ACCESS, NULL, "%s is refused: another user owns it", path);
}

// A connection is not enough. A killed daemon's socket and lock live on for a moment in a worker that it had
// forked but that has not yet called exec, and a daemon that is still starting may fail.
static bool is_answered(const char *path, int64_t deadline, Error *error) {
    static const char HELLO[] = "{\"method\":\"hello\"}";
    int fd;
    if (!paths_connect(path, deadline, &fd, error))
        return false;
    WireBuffer buffer = {0};
    WireMessage reply = {0};
    bool answered = wire_send(fd, HELLO, sizeof HELLO - 1, NULL, 0, deadline, error) &&
                    wire_receive(fd, &buffer, deadline, &reply, error);
    wire_message_free(&reply);
    wire_buffer_free(&buffer);
    close(fd);
    if (!answered && error->code == ERROR_TIMEOUT)
        fail(error, ERROR_TIMEOUT, NULL, "something listens on %s but does not answer", path);
    return answered;
}

// It looks for an answer even with the lock in hand, in case the lock's file was removed under its holder.
static bool take_lock(const Listener *listener, Error *error) {
    for (int64_t deadline = wire_now() + PATIENCE_MS; wire_now() < deadline; poll(NULL, 0, PAUSE_MS)) {
        bool locked = flock(listener->lock, LOCK_EX | LOCK_NB) == 0;
        if (!locked && errno != EWOULDBLOCK)
            return fail(error, ERROR_IO, NULL, "cannot lock %s.lock: %s", listener->path, strerror(errno));
        if (is_answered(listener->path, deadline, error))
            return fail(error, ERROR_BUSY, NULL, "a daemon already answers on %s", listener->path);
        if (error->code != ERROR_NO_DAEMON || locked)
            return error->code == ERROR_NO_DAEMON;
    }
    return fail(error, ERROR_TIMEOUT, NULL, "a daemon holds %s.lock but does not answer", listener->path);
}

static bool bind_socket(Listener *listener, Error *error) {
    struct stat stale;
    if (lstat(listener->path, &stale) == 0) {
        if (!S_ISSOCK(stale.st_mode) && !(S_ISREG(stale.st_mode) && stale.st_size == 0))
            return fail(error, ERROR_IO, NULL, "%s exists and is not a socket", listener->path);
        unlink(listener->path);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, listener->path, strlen(listener->path));
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    mode_t mask = umask(0177);
    bool bound = listener->fd >= 0 && bind(listener->fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                 listen(listener->fd, BACKLOG) == 0 && stat(listener->path, &listener->file) == 0;
    umask(mask);
    return bound || fail(error, ERROR_IO, NULL, "cannot listen on %s: %s", listener->path, strerror(errno));
}

bool listener_open(Listener *listener, const char *path, Error *error) {
    *listener = (Listener){.path = path, .fd = -1, .lock = -1};
    if (open_lock(listener, error) && take_lock(listener, error) && bind_socket(listener, error))
        return true;
    listener_close(listener);
    return false;
}

bool listener_is_reachable(const Listener *listener) {
    struct stat now;
    if (stat(listener->path, &now) != 0)
        return errno != ENOENT && errno != ENOTDIR;
    return now.st_ino == listener->file.st_ino && now.st_dev == listener->file.st_dev;
}

void listener_withdraw(const Listener *listener) {
    if (listener_is_reachable(listener))
        unlink(listener->path);
}

void listener_close(Listener *listener) {
    if (listener->fd >= 0)
        close(listener->fd);
    if (listener->lock >= 0)
        close(listener->lock);
    listener->fd = listener->lock = -1;
}
