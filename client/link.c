#include "client/link.h"

#include "client/autostart.h"
#include "protocol/wire/release.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_bool went_beside; // only a hint, which saves a refusal

static bool may_autostart(const weft_options *options) {
    const char *setting = getenv("WEFT_AUTOSTART");
    return !(options->flags & WEFT_NO_AUTOSTART) && !(setting && strcmp(setting, "0") == 0);
}

static bool begin(const weft_options *options, Link *link, Error *error) {
    *link = (Link){.options = options, .fd = -1};
    if (!options->socket)
        return paths_socket(link->path, error);
    snprintf(link->path, sizeof link->path, "%s", options->socket);
    return paths_check_socket(options->socket, error);
}

// SOCKET.RELEASE+HASH; or, where that is too long, a hash of that name in the same folder.
static bool move_beside(Link *link, Error *error) {
    char path[2 * SOCKET_PATH_SIZE];
    if (snprintf(path, sizeof path, "%s." RELEASE_PREFIX "%.8s", link->path, JIT_GENERATOR) >=
        SOCKET_PATH_SIZE) {
        uint32_t hash = 2166136261U; // FNV-1a
        for (const char *c = path; *c; c++)
            hash = (hash ^ (unsigned char)*c) * 16777619U;
        snprintf(basename(path), 9, "%08x", hash);
    }
    if (!paths_check_socket(path, error))
        return false;
    memcpy(link->path, path, strlen(path) + 1);
    return link->is_beside = true;
}

bool link_open_existing(const weft_options *options, bool beside, int64_t deadline, Link *link,
                        Error *error) {
    return begin(options, link, error) && (!beside || move_beside(link, error)) &&
           paths_connect(link->path, deadline, &link->fd, error);
}

static bool connect_or_start(Link *link, int64_t deadline, Autostart *start, Error *error) {
    *start = AUTOSTART_IMPOSSIBLE;
    if (paths_connect(link->path, deadline, &link->fd, error))
        return true;
    if (error->code != ERROR_NO_DAEMON || !may_autostart(link->options))
        return false;
    *start = autostart_daemon(link->options->daemon, link->path, deadline, error);
    return *start == AUTOSTART_DONE && paths_connect(link->path, deadline, &link->fd, error);
}

bool link_open(const weft_options *options, int64_t deadline, Link *link, bool *may_recur, Error *error) {
    Autostart start = AUTOSTART_IMPOSSIBLE;
    *may_recur = false;
    if (went_beside && link_open_existing(options, true, deadline, link, error))
        return true;
    went_beside = false;
    bool is_open = begin(options, link, error) && connect_or_start(link, deadline, &start, error);
    *may_recur = start == AUTOSTART_DONE;
    return is_open;
}

bool link_is_refused(const Link *link, const Error *error) {
    return !link->takes_any_release && strcmp(error->path, "release") == 0 &&
           (error->code == ERROR_PROTOCOL || error->code == ERROR_INVALID_ARGUMENT);
}

bool link_divert(Link *link, int64_t deadline, Error *error) {
    bool knows_toolchains = error->code == ERROR_PROTOCOL; // the first release does not even know the field
    Link beside = {.options = link->options, .fd = -1};
    memcpy(beside.path, link->path, sizeof beside.path);
    Autostart start = AUTOSTART_IMPOSSIBLE;
    if (!link->is_beside && move_beside(&beside, error) &&
        connect_or_start(&beside, deadline, &start, error)) {
        link_close(link);
        *link = beside;
        return went_beside = true;
    }
    link->takes_any_release = true;
    link->omits_toolchain = !knows_toolchains;
    return start == AUTOSTART_IMPOSSIBLE;
}

void link_close(Link *link) {
    // A child forked meanwhile has a copy, which close() would leave open.
    shutdown(link->fd, SHUT_RDWR);
    close(link->fd);
    wire_buffer_free(&link->buffer);
}
