#include "client/channel.h"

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

static bool begin(const weft_options *options, Channel *channel, Error *error) {
    *channel = (Channel){.options = options, .fd = -1};
    if (!options->socket)
        return paths_socket(channel->path, error);
    snprintf(channel->path, sizeof channel->path, "%s", options->socket);
    return paths_check_socket(options->socket, error);
}

// SOCKET.RELEASE+HASH; or, where that is too long, as much of a hash of that name as fits in the same folder.
static bool move_beside(Channel *channel, Error *error) {
    char path[2 * SOCKET_PATH_SIZE];
    if (snprintf(path, sizeof path, "%s." RELEASE_PREFIX "%.8s", channel->path, JIT_GENERATOR) >=
        SOCKET_PATH_SIZE) {
        uint32_t hash = 2166136261U; // FNV-1a
        for (const char *c = path; *c; c++)
            hash = (hash ^ (unsigned char)*c) * 16777619U;
        char *name = basename(path);
        size_t room = SOCKET_PATH_SIZE - (size_t)(name - path);
        snprintf(name, room < sizeof "12345678" ? room : sizeof "12345678", "%08x", hash);
    }
    if (!paths_check_socket(path, error))
        return false;
    memcpy(channel->path, path, strlen(path) + 1);
    return channel->is_beside = true;
}

bool channel_open_existing(const weft_options *options, bool beside, int64_t deadline, Channel *channel,
                           Error *error) {
    return begin(options, channel, error) && (!beside || move_beside(channel, error)) &&
           paths_connect(channel->path, deadline, &channel->fd, error);
}

static bool connect_or_start(Channel *channel, int64_t deadline, Autostart *start, Error *error) {
    *start = AUTOSTART_IMPOSSIBLE;
    if (paths_connect(channel->path, deadline, &channel->fd, error))
        return true;
    if (error->code != ERROR_NO_DAEMON || !may_autostart(channel->options))
        return false;
    *start = autostart_daemon(channel->options->daemon, channel->path, deadline, error);
    return *start == AUTOSTART_DONE && paths_connect(channel->path, deadline, &channel->fd, error);
}

bool channel_open(const weft_options *options, int64_t deadline, Channel *channel, bool *may_recur,
                  Error *error) {
    Autostart start = AUTOSTART_IMPOSSIBLE;
    *may_recur = false;
    if (went_beside && channel_open_existing(options, true, deadline, channel, error))
        return true;
    went_beside = false;
    bool is_open = begin(options, channel, error) && connect_or_start(channel, deadline, &start, error);
    *may_recur = start == AUTOSTART_DONE;
    return is_open;
}

bool channel_is_refused(const Channel *channel, const Error *error) {
    return !channel->takes_any_release && strcmp(error->path, "release") == 0 &&
           (error->code == ERROR_PROTOCOL || error->code == ERROR_INVALID_ARGUMENT);
}

bool channel_divert(Channel *channel, int64_t deadline, Error *error) {
    bool knows_toolchains = error->code == ERROR_PROTOCOL; // the first release does not even know the field
    Channel beside = {.options = channel->options, .fd = -1};
    memcpy(beside.path, channel->path, sizeof beside.path);
    Autostart start = AUTOSTART_IMPOSSIBLE;
    if (!channel->is_beside && move_beside(&beside, error) &&
        connect_or_start(&beside, deadline, &start, error)) {
        channel_close(channel);
        *channel = beside;
        went_beside = true;
        return true;
    }
    channel->takes_any_release = true;
    channel->omits_toolchain = !knows_toolchains;
    return channel->is_beside || (start == AUTOSTART_IMPOSSIBLE && error->code == ERROR_NO_DAEMON);
}

void channel_close(Channel *channel) {
    // A child forked meanwhile has a copy, which close() would leave open.
    shutdown(channel->fd, SHUT_RDWR);
    close(channel->fd);
    wire_buffer_free(&channel->buffer);
}
