// Where the socket and the cache are, and the checks that keep them private. Whoever answers on the socket
// supplies code that the client runs, so each end makes sure that the other is the same user.
#ifndef WEFT_PROTOCOL_WIRE_PATHS_H
#define WEFT_PROTOCOL_WIRE_PATHS_H

#include "protocol/base/error.h"

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

enum { SOCKET_PATH_SIZE = 108 }; // of sockaddr_un, with the terminator

// $WEFT_SOCKET, else $XDG_RUNTIME_DIR/weft/weftd.sock, else /tmp/weft-UID/weftd.sock. It creates nothing.
// A path that is too long is ERROR_INVALID_ARGUMENT, and a folder that another user owns ERROR_ACCESS.
bool paths_socket(char path[SOCKET_PATH_SIZE], Error *error);

// The same checks for a path from elsewhere.
bool paths_check_socket(const char *path, Error *error);

// $WEFT_CACHE_DIR, else $XDG_CACHE_HOME/weft, else ~/.cache/weft. It creates and checks nothing.
bool paths_cache(char path[PATH_MAX], Error *error);

// Creates `folder` and its missing parents, with mode 0700. One that exists is left as it is.
bool paths_make_folder(const char *folder, Error *error);

// The same, and then ERROR_ACCESS unless it is this user's and not open for everyone to write.
bool paths_private_folder(const char *folder, Error *error);

// ERROR_ACCESS unless the other end of a connected socket is this user. `pid` may be NULL.
bool paths_check_peer(int fd, pid_t *pid, Error *error);

// Checks the path, connects by `deadline` (see wire.h) and checks the peer. The descriptor is non-blocking
// and closes on exec. ERROR_NO_DAEMON means that nothing listens there, so that starting a daemon may help.
bool paths_connect(const char *path, int64_t deadline, int *fd, Error *error);

#endif
