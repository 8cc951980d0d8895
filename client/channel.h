// Reaching a daemon of this release. Each call names the release, and a daemon of another refuses it. That
// one keeps the socket, for its own clients; this release's daemon then listens beside it.
#ifndef WEFT_CLIENT_CHANNEL_H
#define WEFT_CLIENT_CHANNEL_H

#include "client/weft.h"
#include "protocol/wire/paths.h"
#include "protocol/wire/wire.h"

typedef struct {
    const weft_options *options;
    int fd;
    WireBuffer buffer;
    char path[SOCKET_PATH_SIZE];
    bool is_beside;
    // Where no daemon of this release can be had, the one that is there serves as well as it can.
    bool takes_any_release, omits_toolchain;
} Channel;

// To the socket that the options name, or to this release's beside it if the last call went there.
// *may_recur says that a failure was a daemon dying under us, rather than there being none to have.
bool channel_open(const weft_options *options, int64_t deadline, Channel *channel, bool *may_recur,
                  Error *error);

// Whether a reply's error says that the daemon is of another release.
bool channel_is_refused(const Channel *channel, const Error *error);

// After such an error: leads the channel to where the call can be made again.
bool channel_divert(Channel *channel, int64_t deadline, Error *error);

// To that very socket, and only if a daemon is there. With `beside`, to the one beside it.
bool channel_open_existing(const weft_options *options, bool beside, int64_t deadline, Channel *channel,
                           Error *error);

void channel_close(Channel *channel);

#endif
